"""Times one library on one net: SIDE PROTOTXT SHAPES. It keeps to real Caffe's Python 3.6."""

import json
import sys
import time
from typing import Any

import numpy as np


def load(side: str, model: str) -> Any:
    """A function from an input array to the net's outputs."""
    if side == "ONNX Runtime":
        import onnxruntime

        session = onnxruntime.InferenceSession("net.onnx")
        name = session.get_inputs()[0].name
        return lambda x: session.run(None, {name: x})
    if side == "OpenCV":
        import cv2

        net = cv2.dnn.readNetFromCaffe(model, "weights")
        outputs = net.getUnconnectedOutLayersNames()
        return lambda x: (net.setInput(x), net.forward(outputs))
    import caffe

    net = caffe.Net(model, "weights", caffe.TEST)
    blob = net.blobs[net.inputs[0]]

    def forward(x: Any) -> Any:
        blob.reshape(*x.shape)
        blob.data[...] = x
        return net.forward()

    return forward


def main(side: str, model: str, shapes: str) -> None:
    forward = load(side, model)
    inputs = [
        np.random.RandomState(0).standard_normal(shape).astype(np.float32)
        for shape in json.loads(shapes)
    ]
    times = []
    # The first two are warm-up, unless a call is so slow that there is nothing to warm.
    while len(times) < (2 if sum(times) > 4 else 6) or sum(times) < 1.5:
        start = time.perf_counter()
        for x in inputs:
            forward(x)
        times.append(time.perf_counter() - start)
    print("ms", 1000 * np.median(times[min(2, len(times) - 1) :]))


if __name__ == "__main__":
    main(*sys.argv[1:])
