"""Caffe's messages, and reading and writing the files that hold them."""

from caffe_sd.proto import caffe_pb2

__all__ = ["caffe_pb2"]
