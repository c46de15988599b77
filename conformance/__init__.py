"""Runs the same jobs in real Caffe and in caffe-sd, and compares what comes out."""
