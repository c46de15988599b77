"""ResNet-110 with stochastic depth as torchvision, timm and AllenNLP do it: compute, then drop.

Usage: stock_resnet.py ITERATIONS. It logs each iteration in Caffe's format, to be timed alike.
"""

import sys
from datetime import datetime

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BATCH = 128


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, survival: float) -> None:
        super().__init__()
        self.survival, self.extra = survival, outputs - inputs
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, 2 if self.extra else 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(F.avg_pool2d(x, 2), (0, 0, 0, 0, 0, self.extra)) if self.extra else x
        # torchvision.ops.stochastic_depth with mode="batch".
        keep = x.new_empty(1, 1, 1, 1).bernoulli_(self.survival).div_(self.survival)
        return F.relu(self.branch(x) * keep + shortcut, inplace=True)


def resnet110() -> nn.Module:
    widths = [16] * 19 + [32] * 18 + [64] * 18
    blocks = [Block(widths[at], widths[at + 1], 1 - 0.5 * at / 53) for at in range(54)]
    stem = [nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(inplace=True)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def augmented(images: Tensor) -> Tensor:
    corners = torch.randint(9, (len(images), 2)).tolist()
    crops = [
        image[:, y : y + 32, x : x + 32] for image, (y, x) in zip(images, corners, strict=True)
    ]
    mirrors = (torch.rand(len(images)) < 0.5).tolist()
    return torch.stack(
        [c.flip(2) if mirror else c for c, mirror in zip(crops, mirrors, strict=True)]
    )


def main(iterations: int) -> None:
    images, labels = torch.randn(4, BATCH, 3, 40, 40), torch.randint(10, (4, BATCH))
    model = resnet110()
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, nesterov=True)
    for iteration in range(iterations):
        optimiser.zero_grad()
        loss = F.cross_entropy(model(augmented(images[iteration % 4])), labels[iteration % 4])
        loss.backward()
        clock = datetime.now().strftime("I%m%d %H:%M:%S.%f")
        print(f"{clock} 0 stock] Iteration {iteration}, lr = 0.01", file=sys.stderr, flush=True)
        optimiser.step()


if __name__ == "__main__":
    main(int(sys.argv[1]))
