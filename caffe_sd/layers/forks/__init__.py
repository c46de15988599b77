"""Layers from forks of Caffe that published models need."""
