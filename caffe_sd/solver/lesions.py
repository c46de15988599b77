"""How a trained net's score and time change as its least useful blocks go."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from caffe_sd.engine.executor import Mode
from caffe_sd.engine.timing import milliseconds
from caffe_sd.graph.traits import Trait
from caffe_sd.net.net import Net
from caffe_sd.solver.divergence import mark_position
from caffe_sd.solver.reports import Score
from caffe_sd.support.errors import require
from caffe_sd.support.logs import logger
from caffe_sd.tensors.blob import Blob
from caffe_sd.views.experiments import Lesion


class _Result(NamedTuple):
    outputs: dict[str, float]
    milliseconds: float


def _scorer(net: Net, batches: int) -> Callable[[Sequence[int]], _Result]:
    """Scores the net without some blocks, always on the batches that come next."""
    rewind = mark_position(net)

    def score_without(dropped: Sequence[int]) -> _Result:
        rewind()
        net.choose_layers_stochdep(dropped)
        score, times = Score(net), []
        for _ in range(batches):
            start = milliseconds(net.context.device)
            score.add_batch()
            times.append(milliseconds(net.context.device) - start)
        _, outputs = score.means()
        scalars = {name: value for name, value in outputs if net.blobs[name].count == 1}
        # The first pass also plans the route.
        return _Result(scalars, statistics.median(times[1:] or times))

    return score_without


def _relative_change(before: Tensor, after: Tensor) -> float:
    if before.shape != after.shape:  # a detector has proposed other regions
        return 1.0
    moved = float((after - before).square().sum())
    return moved / (float(before.square().sum()) or 1.0)


def _influences(net: Net, judged: Sequence[Blob], batches: int) -> Iterator[float]:
    """For each block, how far the `judged` blobs move without it, on the batches that come next."""
    net.show_blobs(judged)
    rewind = mark_position(net)

    def values_without(dropped: Sequence[int]) -> Iterator[Tensor]:
        rewind()
        net.choose_layers_stochdep(dropped)
        for _ in range(batches):
            net.run_forward(Mode.SCORE)
            yield from [blob.tensor.double() for blob in judged]

    whole = list(values_without([]))
    for number, block in enumerate(net.blocks):
        influence = sum(map(_relative_change, whole, values_without([number]))) / batches
        place = f"{number + 1}/{len(net.blocks)}"
        logger.info("Without %s alone (%s): change = %g", block.name, place, influence)
        yield influence


def lesions(net: Net, batches: int, ranking_batches: int) -> Iterator[Lesion]:
    """The whole net, and then the net with one block fewer each time.

    Those go first whose absence alone changes the net's predictions least. The loss would be a poor
    guide: many blocks that each lower it by leaving overshoot together. They are ranked on the
    batches after the scored ones, so that the choice does not flatter the scores.
    """
    require(net.blocks, f"{net.source} has no residual blocks")
    judges = [call for call in net.calls if any(call.loss_weights)]
    judges = judges or [call for call in net.calls if call.node.has(Trait.REPORTS) and call.tops]
    require(judges, f"{net.source} has no loss or accuracy to judge its blocks by")
    score_without = _scorer(net, batches)
    whole = score_without([])
    require(whole.outputs, f"{net.source} has no output that is a single number")
    yield Lesion("", whole.milliseconds, whole.outputs)

    # Labels are among these, and do not move.
    judged = [blob for call in judges for blob in call.bottoms]
    influences = list(_influences(net, judged, ranking_batches))
    order = np.argsort(influences, kind="stable").tolist()
    for count, number in enumerate(order, 1):
        logger.info("Scoring without %d of %d blocks", count, len(order))
        result = score_without(order[:count])
        yield Lesion(net.blocks[number].name, result.milliseconds, result.outputs)
