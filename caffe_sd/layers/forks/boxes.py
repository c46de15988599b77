"""Decoding boxes and suppressing overlapping ones. A box is (x1, y1, x2, y2)."""

import numpy as np

from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import Array

# Overlaps are worked out for this many boxes at a time, against all the later ones.
_ROWS = 512


def decode_boxes(offsets: Array, priors: Array, code_type: int) -> Array:
    sizes = priors[:, 2:] - priors[:, :2]
    if code_type == pb.PriorBoxParameter.CORNER:
        return priors + offsets
    if code_type == pb.PriorBoxParameter.CORNER_SIZE:
        return priors + offsets * np.tile(sizes, 2)
    centres = (priors[:, :2] + priors[:, 2:]) / 2 + offsets[:, :2] * sizes
    halves = np.exp(offsets[:, 2:]) * sizes / 2
    return np.concatenate((centres - halves, centres + halves), 1)


def _overlaps(some: Array, others: Array) -> Array:
    """Intersection over union, for each pair."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = some.T[..., None], np.ascontiguousarray(others.T)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    shared = width * np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    return np.where(shared > 0, shared / union, 0)


def suppress(boxes: Array, threshold: float, eta: float) -> list[int]:
    """Of boxes in order of score, those that overlap no earlier kept one by over `threshold`."""
    worst = np.zeros(len(boxes), np.float32)
    kept = []
    for start in range(0, len(boxes), _ROWS):
        later = worst[start:]
        for at, overlaps in enumerate(_overlaps(boxes[start : start + _ROWS], boxes[start:])):
            if later[at] <= threshold:
                kept.append(start + at)
                np.maximum(later, overlaps, out=later)
                threshold *= eta if eta < 1 and threshold > 0.5 else 1
    return kept
