"""Takes a picture through a classifier or an SSD detector, and draws the result.

    ./build/tools/caffe python examples/inference/picture.py deploy.prototxt net.caffemodel \\
        photo.jpg result.png --mean 104,117,123 --labels names.txt
"""

import argparse
import sys
from pathlib import Path

import caffe
import cv2
import numpy as np

GREEN, BLACK = (80, 220, 80), (0, 0, 0)


def caption(picture: np.ndarray, text: str, left: int, top: int) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
    top = max(top, 0)
    cv2.rectangle(picture, (left, top), (left + width + 4, top + height + below + 2), GREEN, -1)
    cv2.putText(
        picture,
        text,
        (left + 2, top + height + 2),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.5,
        BLACK,
        1,
        cv2.LINE_AA,
    )
    print(text)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
for name in ("model", "weights", "picture", "result"):
    parser.add_argument(name)
parser.add_argument("--mean", default="0", help="what to subtract: one value, or blue,green,red")
parser.add_argument("--scale", type=float, default=1, help="the factor after the mean")
parser.add_argument("--labels", type=Path, help="a file with one class name a line")
parser.add_argument(
    "--threshold", type=float, default=0.5, help="the lowest score of a box to draw"
)
args = parser.parse_args()

picture = cv2.imread(args.picture)
if picture is None:
    sys.exit(f"cannot read the picture {args.picture}")
names = dict(enumerate(args.labels.read_text("utf-8-sig").splitlines() if args.labels else []))
net = caffe.Net(args.model, args.weights, caffe.TEST)
data = net.blobs[net.inputs[0]]
data.reshape(1, *data.shape[1:])
pixels = picture if data.channels == 3 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
resized = np.atleast_3d(cv2.resize(pixels, (data.width, data.height)))
data.data[0] = ((resized - np.array(args.mean.split(","), float)) * args.scale).transpose(2, 0, 1)
output = net.forward()[net.outputs[-1]]

if net.layers[-1].type == "DetectionOutput":
    for _, label, score, *box in output[0, 0]:
        if score >= args.threshold:
            left, top, right, bottom = (
                (np.array(box) * (picture.shape[1::-1] * 2)).astype(int).tolist()
            )
            cv2.rectangle(picture, (left, top), (right, bottom), GREEN, 2)
            caption(picture, f"{names.get(int(label), int(label))} {score:.2f}", left, top - 18)
else:
    scores = output.ravel()
    for rank, label in enumerate(np.argsort(-scores)[:3]):
        caption(picture, f"{names.get(label, label)} {scores[label]:.2f}", 4, 4 + 22 * rank)
cv2.imwrite(args.result, picture)
