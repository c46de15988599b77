"""Caffe's messages, and reading and writing the files that hold them."""
