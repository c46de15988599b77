"""Scoring a net, and the log lines that show its outputs."""

from collections.abc import Iterator

from caffe_sd.engine.executor import Mode
from caffe_sd.errors import require
from caffe_sd.logs import logger
from caffe_sd.net import Net

Outputs = list[tuple[str, float]]


def output_values(net: Net) -> Outputs:
    """Every element of every output, with its blob's name."""
    return [
        (name, value)
        for name in net.graph.outputs
        for value in net.blobs[name].tensor.flatten().tolist()
    ]


def describe_outputs(net: Net, outputs: Outputs) -> Iterator[str]:
    for name, value in outputs:
        weight = net.blob_loss_weights[name]
        yield f"{name} = {value:g}" + (
            f" (* {weight:g} = {weight * value:g} loss)" if weight else ""
        )


def log_outputs(kind: str, net: Net, outputs: Outputs) -> None:
    for number, text in enumerate(describe_outputs(net, outputs)):
        logger.info("    %s net output #%d: %s", kind, number, text)


class Score:
    """The mean loss and outputs of a net over batches."""

    def __init__(self, net: Net) -> None:
        self._net = net
        self._batches = 0
        self._loss = 0.0
        self._sums: Outputs = []

    def add_batch(self, mode: Mode = Mode.SCORE) -> Outputs:
        self._loss += float(self._net.run_forward(mode))
        outputs = output_values(self._net)
        if self._batches:
            require(len(outputs) == len(self._sums), "outputs that change size cannot be averaged")
            pairs = zip(self._sums, outputs, strict=True)
            self._sums = [(name, total + value) for (name, total), (_, value) in pairs]
        else:
            self._sums = outputs
        self._batches += 1
        return outputs

    @property
    def loss(self) -> float:
        return self._loss / max(self._batches, 1)

    @property
    def outputs(self) -> Outputs:
        return [(name, total / self._batches) for name, total in self._sums]
