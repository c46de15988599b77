"""A net's layers and blobs under pycaffe's names, and all that Net asks of the engine."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn

from numpy.typing import NDArray
from torch import Tensor

from caffe_sd.engine import debug
from caffe_sd.engine.assembly import Assembly
from caffe_sd.engine.calls import Call
from caffe_sd.engine.executor import Executor, Mode
from caffe_sd.engine.passes import Hook
from caffe_sd.graph.needs import refuse_lacking_types
from caffe_sd.graph.wiring import build_graph
from caffe_sd.layers.inputs import MemoryData
from caffe_sd.layers.python import PythonLayer
from caffe_sd.net import weights
from caffe_sd.net.forking import allow_forking
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.support.errors import CaffeError, located, require
from caffe_sd.tensors.blob import Blob
from caffe_sd.tensors.runtime import Context


class NetCore:
    """It knows nothing of stochastic depth: it runs the route that it is given."""

    def __init__(self, definition: pb.NetParameter, source: object, context: Context) -> None:
        allow_forking()
        self.definition = definition
        self.source = source
        refuse_lacking_types(definition, source)
        with located(source):
            self.graph = build_graph(definition)
            assembly = Assembly(self.graph, context, definition.force_backward)
            assembly.check_memory()
        self.context = context
        #: Every blob by name, from bottom to top.
        self.blobs = OrderedDict(assembly.blobs)
        #: Each layer with its blobs, and each parameter once however many layers share it.
        self.calls, self.learnables = assembly.calls, assembly.learnables
        self._executor = Executor(self.calls, context)
        self.hooks = self._executor.hooks
        self._debugging = False
        self.set_debug_info(definition.debug_info)

    def __reduce__(self) -> NoReturn:
        raise CaffeError(
            "a Net cannot be copied or pickled, as in Caffe. Copy net.params, or save the weights "
            "and load them into a new Net"
        )

    def set_debug_info(self, enabled: bool) -> None:
        hooks = self.hooks
        if enabled != self._debugging:
            for functions, log in (
                (hooks.after_forward, debug.log_forward),
                (hooks.after_backward, debug.log_backward),
            ):
                (functions.append if enabled else functions.remove)(log)
            hooks.by_layer += 1 if enabled else -1
            self._debugging = enabled

    # Structure

    @property
    def name(self) -> str:
        return self.graph.name

    @cached_property
    def layers(self) -> list[Any]:
        """Every layer, with `type` and `blobs`. For a Python layer this is the user's object."""
        layers = (call.layer for call in self.calls)
        return [layer.user if isinstance(layer, PythonLayer) else layer for layer in layers]

    @cached_property
    def layer_dict(self) -> OrderedDict[str, Any]:
        return OrderedDict(zip(self._layer_names, self.layers, strict=True))

    @cached_property
    def params(self) -> OrderedDict[str, list[Blob]]:
        """The parameter blobs of each layer that has any."""
        calls = self.calls
        return OrderedDict((c.node.name, c.layer.blobs) for c in calls if c.layer.blobs)

    @property
    def inputs(self) -> list[str]:
        return list(self.graph.inputs)

    @property
    def outputs(self) -> list[str]:
        return list(self.graph.outputs)

    @cached_property
    def top_names(self) -> OrderedDict[str, list[str]]:
        return OrderedDict((node.name, list(node.tops)) for node in self.graph.nodes)

    @cached_property
    def bottom_names(self) -> OrderedDict[str, list[str]]:
        return OrderedDict((node.name, list(node.bottoms)) for node in self.graph.nodes)

    @cached_property
    def blob_loss_weights(self) -> OrderedDict[str, float]:
        return OrderedDict(
            pair
            for node in self.graph.nodes
            for pair in zip(node.tops, node.loss_weights, strict=True)
        )

    @property
    def bottom_vecs(self) -> list[list[Blob]]:
        """Each layer's bottoms, from which a subclass can build `bottom_vecs_stochdep`."""
        return [list(call.bottoms) for call in self.calls]

    @property
    def top_vecs(self) -> list[list[Blob]]:
        return [list(call.tops) for call in self.calls]

    # The underscore names of pycaffe that scripts rely on.

    @cached_property
    def _layer_names(self) -> list[str]:
        return [node.name for node in self.graph.nodes]

    @cached_property
    def _blob_names(self) -> list[str]:
        return list(self.blobs)

    @property
    def _blobs(self) -> list[Blob]:
        return list(self.blobs.values())

    @property
    def _blob_loss_weights(self) -> list[float]:
        return list(self.blob_loss_weights.values())

    @property
    def _inputs(self) -> list[int]:
        return self._blob_ids(self.graph.inputs)

    @property
    def _outputs(self) -> list[int]:
        return self._blob_ids(self.graph.outputs)

    def _blob_ids(self, names: Iterable[str]) -> list[int]:
        return [self._blob_names.index(name) for name in names]

    def _top_ids(self, layer: int) -> list[int]:
        return self._blob_ids(self.graph.nodes[layer].tops)

    def _bottom_ids(self, layer: int) -> list[int]:
        return self._blob_ids(self.graph.nodes[layer].bottoms)

    # Passes

    def _set_route(self, route: list[Call], block_starts: Sequence[int]) -> None:
        self._executor.planner.starts = block_starts
        self._executor.set_route(route)

    def _run_route(self, mode: Mode, start: int, end: int | None) -> Tensor | float:
        last = len(self.graph.nodes) - 1 if end is None else end
        return self._executor.forward(start, last, mode)

    def _share_parameters(self, other: "NetCore") -> set[str]:
        """Returns the layers that now use the other net's memory."""
        self._executor.settle()
        with located(self.source):
            shared = weights.share(self.calls, other.calls)
        self._executor.parameters_replaced()
        return weights.filled_layers(self.calls, shared)

    def run_backward(self, start: int | None = None, end: int = 0) -> None:
        self._executor.backward(len(self.graph.nodes) - 1 if start is None else start, end)
        if self._debugging:
            debug.log_totals([learnable.blob for learnable in self.learnables])

    def show_blobs(self, blobs: Sequence[Blob]) -> None:
        """Lets these be read after a solver's or a test's pass, which hides most blobs."""
        self._executor.show(blobs)

    def check_indices(self) -> None:
        """Raises for a bad label that a captured pass could only note on the device."""
        self._executor.check_indices()

    def clear_param_diffs(self) -> None:
        """Zeroes the parameters' gradients, which `backward` adds to."""
        for learnable in self.learnables:
            learnable.blob.grad = None

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs', without computing."""
        self._executor.reshape()

    def set_input_arrays(self, data: NDArray[Any], labels: NDArray[Any]) -> None:
        """Gives the MemoryData layer its samples."""
        calls = [call for call in self.calls if isinstance(call.layer, MemoryData)]
        require(calls, "set_input_arrays needs a net with a MemoryData layer")
        with located(calls[0].node):
            calls[0].layer.set_arrays(data, labels)  # type: ignore[attr-defined]

    def _add_hook(self, hooks: list[Hook], callback: Callable[[int], object]) -> None:
        def hook(step: Any) -> None:
            if not step.calls[0].make_step:
                callback(step.calls[0].node.index)

        hooks.append(hook)
        self.hooks.by_layer += 1

    def before_forward(self, callback: Callable[[int], object]) -> None:
        """Calls `callback(layer index)` before each layer's forward; likewise the next three."""
        self._add_hook(self.hooks.before_forward, callback)

    def after_forward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(self.hooks.after_forward, callback)

    def before_backward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(self.hooks.before_backward, callback)

    def after_backward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(self.hooks.after_backward, callback)
