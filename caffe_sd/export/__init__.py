"""Ways out of Caffe: a torch module, an ONNX file, a deploy prototxt."""
