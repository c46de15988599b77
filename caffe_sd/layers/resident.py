"""A small database kept on the device, and cropped and mirrored there."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from caffe_sd.data.stream import CACHE_LIMIT, DatumStream
from caffe_sd.data.transform import Transform

_RECORDS_A_READ = 512


def upload(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """From pinned memory, the copy need not wait for the kernels before it."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class ResidentData:
    """Gives the batches that `Transform` would make on the host."""

    def __init__(self, pixels: Tensor, labels: Tensor, transform: Transform) -> None:
        """`pixels` has its channels last."""
        self._pixels, self._labels, self._transform = pixels, labels, transform
        self._mean_values = torch.tensor(transform.mean_values).to(pixels.device)
        image = transform.mean_image
        self._mean_image = (
            None if image is None else torch.tensor(image.transpose(1, 2, 0)).to(pixels.device)
        )

    @classmethod
    def of(
        cls, stream: DatumStream, transform: Transform, device: torch.device
    ) -> "ResidentData | None":
        """None if the samples differ in shape, or are more than the host would cache."""
        first, parts = stream.first, []
        labels: list[int] = []
        while samples := stream.read(len(labels), _RECORDS_A_READ):
            kinds = {(pixels.shape, pixels.dtype) for pixels, _ in samples}
            labels += [label for _, label in samples]
            if kinds != {(first.shape, first.dtype)} or len(labels) * first.nbytes > CACHE_LIMIT:
                return None
            parts.append(torch.from_numpy(np.stack([pixels for pixels, _ in samples])).to(device))
        pixels = torch.cat([part.permute(0, 2, 3, 1) for part in parts])
        return cls(pixels, torch.tensor(labels, dtype=torch.float32).to(device), transform)

    def batch(self, start: int, count: int, seed: int) -> list[Tensor]:
        records, *image, channels = self._pixels.shape
        _, height, width = self._transform.output_shape((channels, *image))
        tops, lefts, mirrors = self._transform.windows([image] * count, seed)
        across = np.arange(width)
        places = np.column_stack(
            [
                np.arange(start, start + count) % records,
                tops[:, None] + np.arange(height),
                lefts[:, None] + np.where(mirrors[:, None], across[::-1], across),
            ]
        )
        index, rows, columns = upload(places, self._pixels.device).split([1, height, width], 1)
        window = rows[:, :, None], columns[:, None]
        batch = self._pixels[index[:, :, None], *window].float()
        if self._mean_image is not None:
            batch -= self._mean_image[window]
        batch = self._transform.shifted_and_scaled(batch.permute(0, 3, 1, 2), self._mean_values)
        return [batch, self._labels[index[:, 0]]]
