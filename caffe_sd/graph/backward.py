"""Which layers and bottoms a backward pass must reach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from caffe_sd.graph.wiring import Graph


@dataclass
class BackwardNeed:
    layer: bool
    bottoms: list[bool]


def backward_needs(graph: Graph, learns: Sequence[bool]) -> list[BackwardNeed]:
    """A layer needs backward if it or something below it learns, and a loss lies above it."""
    needs: list[BackwardNeed] = []
    for node in graph.nodes:
        below = [needs[producer].layer for producer, _ in node.sources]
        # As in Net::AppendBottom, propagate_down overrides in both directions.
        bottoms = list(node.param.propagate_down) or below
        needs.append(BackwardNeed(learns[node.index] or any(below), bottoms))

    under_loss = [False] * len(needs)
    for node in reversed(graph.nodes):
        under_loss[node.index] = any(node.loss_weights) or any(
            under_loss[layer] and (graph.nodes[layer].param.propagate_down or [True] * (at + 1))[at]
            for layer, at in filter(None, node.readers)
        )
        if not under_loss[node.index]:
            needs[node.index] = BackwardNeed(False, [False] * len(node.bottoms))
    return needs


def force_backward(needs: list[BackwardNeed], takes_gradient: Callable[[int, int], bool]) -> None:
    """Turns on every layer, and every bottom for which `takes_gradient(layer, bottom)`."""
    for index, need in enumerate(needs):
        need.layer = True
        need.bottoms = [
            wanted or takes_gradient(index, position)
            for position, wanted in enumerate(need.bottoms)
        ]
