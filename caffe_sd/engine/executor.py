"""Runs a net's passes, and remembers the steps that last ran each layer."""

import enum
from collections.abc import Iterable, Sequence
from functools import partial

from torch import Tensor

from caffe_sd.engine.calls import Call
from caffe_sd.engine.deferred import Deferral
from caffe_sd.engine.fusion import has_bias_before
from caffe_sd.engine.passes import Hook, run_backward, run_forward
from caffe_sd.engine.planner import Need, Planner
from caffe_sd.engine.replays import Edits, note_inputs, note_outputs, replayed
from caffe_sd.engine.steps import Step
from caffe_sd.layers.inputs import Holding
from caffe_sd.layers.python import PythonLayer
from caffe_sd.support.errors import located
from caffe_sd.tensors.blob import Blob, new_version
from caffe_sd.tensors.runtime import Context


class Mode(enum.Enum):
    """What will be asked of a forward pass afterwards."""

    # Anything: every blob and diff can be read, and backward may run any number of times.
    OPEN = enum.auto()
    # Anything, but probably just the outputs; see engine/deferred.py.
    INFER = enum.auto()
    # The outputs, and one backward pass for the parameters' gradients.
    TRAIN = enum.auto()
    # The outputs only.
    SCORE = enum.auto()


_OPEN = Need(frozenset(), backward=True, kept=True)


class Hooks:
    """Functions to run around each step. Those that look at single layers turn fusion off."""

    def __init__(self) -> None:
        self.before_forward: list[Hook] = []
        self.after_forward: list[Hook] = []
        self.before_backward: list[Hook] = []
        self.after_backward: list[Hook] = []
        self.by_layer = 0  # how many do

    @property
    def watch_forward(self) -> bool:
        return bool(self.by_layer or self.before_forward or self.after_forward)


class Executor:
    def __init__(self, calls: Sequence[Call], context: Context) -> None:
        self.hooks = Hooks()
        self.planner = Planner(context)
        self._calls, self._context = calls, context
        self._shown: set[Blob] = set()
        self._hidden = _hidden_blobs(calls, self._shown)
        # The steps that last ran each layer, which hold the tapes, and what was asked of them.
        self._ran: list[Step] = []
        self._need = _OPEN
        self._has_run_backward = False
        self._deferral: Deferral | None = None
        self.set_route(list(calls))

    def set_route(self, route: list[Call]) -> None:
        self.settle()
        for step in self._ran:
            step.forget()
        self.route, self._ran = route, []
        if any(call.make_step for call in route):  # such calls may bring blobs of their own
            self._hidden = _hidden_blobs([*self._calls, *route], self._shown)
        for call in route:
            if call.is_view:
                is_as_built = call.bottoms == self._calls[call.node.index].bottoms
                for top in call.tops:
                    top.origin = call.bottoms[0] if is_as_built and not call.scales else None

    def show(self, blobs: Iterable[Blob]) -> None:
        """From now on TRAIN and SCORE passes leave these blobs' values, as they do the outputs'."""
        self._shown.update(blobs)
        self._hidden = _hidden_blobs([*self._calls, *self.route], self._shown)

    def reshape(self) -> None:
        """Gives every blob the shape that follows from the inputs', without computing."""
        for call in self._calls:
            shapes = [top.shape for top in call.tops]
            with located(call.node):
                if isinstance(call.layer, PythonLayer):
                    call.top_shapes()  # the user's `reshape` sets them
                else:
                    call.fit_shapes()
            if self._deferral and shapes != [top.shape for top in call.tops]:
                self._deferral.forget()

    def backends_used(self) -> dict[str, str]:
        """For each layer, by name, the back end that ran it last."""
        parts = (part for step in self._ran for part in step.parts())
        return {call.node.name: part.backend for part in parts for call in part.calls}

    def settle(self) -> None:
        """Gives every blob the value of the last pass, if that was put off."""
        if self._deferral:
            self._deferral.settle()

    def parameters_replaced(self) -> None:
        if self._deferral:
            self._deferral.observe_parameters()

    def check_indices(self) -> None:
        """Under capture, a bad label is noted on the device. This waits for it, and raises."""
        for call in self._calls if self._context.capture else ():
            if call.layer.strays:
                with located(call.node):
                    call.layer.strays.check()

    def _need_for(self, mode: Mode, start: int) -> Need:
        if self.hooks.by_layer:
            return _OPEN._replace(by_layer=True)
        if mode in (Mode.TRAIN, Mode.SCORE):
            return Need(self._hidden, backward=mode is Mode.TRAIN, kept=False)
        if mode is Mode.OPEN or start or self._has_run_backward:
            return _OPEN
        self._deferral = self._deferral or Deferral(self._calls, self._hidden, self._rerun)
        return Need(self._deferral.hidden(), backward=False, kept=False, is_deferred=True)

    def _calls_between(self, first: int, last: int) -> list[Call]:
        if first == 0 and last >= len(self._calls) - 1:
            return self.route
        return [call for call in self.route if first <= call.node.index <= last]

    def forward(self, start: int, end: int, mode: Mode) -> Tensor | float:
        """Runs the layers from `start` to `end`, both included, and returns their loss."""
        if deferral := self._deferral:
            if (
                mode is Mode.INFER
                and not (start or self.hooks.watch_forward)
                and deferral.repeat(end)
            ):
                self._note_inputs = partial(note_inputs, new_version())
                return 0.0
            if start or end < (deferral.end or 0):
                deferral.settle()
            deferral.forget()
        need = self._need = self._need_for(mode, start)
        self._note_inputs = partial(note_inputs, new_version())
        steps = self.planner.steps(self._calls_between(start, end), need)
        deferral = self._deferral if need.is_deferred else None
        before, after = self.hooks.before_forward, self.hooks.after_forward
        if need.kept:
            before, after = [*before, self._note_inputs], [note_outputs, *after]
        elif deferral:
            after = [deferral.keep_outputs, *after]
        with self._context.kernels(), self._context.autocast():
            self._remember(steps, start, end)
            if start:
                self._share_values(start)
            loss = run_forward(steps, before, after, may_wait=not self.hooks.watch_forward)
        if self._ran is not steps:  # the tapes of the other layers are older than these tops
            for top in (top for step in steps for top in step.tops):
                top.values.version = new_version()
        if deferral:
            deferral.owe(end, steps)
        if need.kept or deferral:
            self.check_indices()
        return loss

    def _share_values(self, start: int) -> None:
        """The tops of the Splits and Reshapes that a pass skips show their bottoms all the same."""
        for call in self._calls_between(0, start - 1):
            if call.is_view and call.tops and call.tops[0].origin:
                with located(call.node):
                    call.fit_shapes()
                for top in call.tops:
                    top.follow_owner()

    def _rerun(self, end: int, stand_ins: dict[int, Step]) -> None:
        """Runs the layers up to `end` one by one, but for those that `stand_ins` answer for."""
        calls = self._calls_between(0, end)
        steps = [stand_ins.get(call.node.index) or self.planner.layer_step(call) for call in calls]
        steps = list(dict.fromkeys(steps))
        with self._context.kernels(), self._context.autocast():
            run_forward(steps, [self._note_inputs], [note_outputs])
        self._ran = steps + [step for step in self._ran if step.first > end]

    def _remember(self, steps: list[Step], start: int, end: int) -> None:
        if self._ran == steps:
            self._ran = steps
            return
        others = []
        for step in self._cut(start, end):
            if start <= step.first <= end:
                step.forget()
            else:
                others.append(step)
        self._ran = sorted(others + steps, key=lambda step: step.first) if others else steps

    def _cut(self, first: int, last: int) -> list[Step]:
        """The steps that ran, with any that straddles an end of the range taken apart."""
        parts: list[Step] = []
        for step in self._ran:
            if not (step.first < first <= step.last or step.first <= last < step.last):
                parts.append(step)
            elif step.last_pass:
                parts += replayed(self.planner, step.calls, step.last_pass)
        return parts

    def backward(self, start: int, end: int) -> None:
        """Runs backward from layer `start` down to layer `end`, over the last forward pass."""
        if not any(call.needs_backward for call in self.route) and not self.hooks.by_layer:
            return
        self._has_run_backward = True
        self.settle()
        is_lean = self._need.backward and not self._need.kept and bool(self._ran)
        with self._context.kernels():
            with self._context.autocast():
                steps = self._between(end, start) if is_lean else self._backward_steps(end, start)
            before, after = self.hooks.before_backward, self.hooks.after_backward
            run_backward(steps, not is_lean, before, after, may_wait=not (before or after))

    def _between(self, first: int, last: int) -> list[Step]:
        return [step for step in self._ran if first <= step.first <= last]

    def _backward_steps(self, first: int, last: int) -> list[Step]:
        """Steps for just these layers, on what the blobs and weights hold now."""
        steps = [s for s in self._cut(first, last) if s.last_pass or not s.needs_backward]
        # Caffe allows backward through layers that have not run, on whatever their blobs hold.
        ran = {index for step in steps for index in range(step.first, step.last + 1)}
        for call in self._calls_between(first, last):
            if call.needs_backward and call.node.index not in ran:
                steps += replayed(self.planner, [call])
        self._ran = sorted(steps, key=lambda step: step.first)
        steps, later = self._between(first, last), self._between(last + 1, len(self._calls))
        if steps and later and has_bias_before(steps[-1].calls[-1], later[0].calls[0]):
            # The diff may not be the norm's, so the bias needs its gradient after all.
            steps[-1:] = replayed(self.planner, steps[-1].calls, steps[-1].last_pass)
        edits = Edits(self.planner, self._ran)
        return [part for step in steps for part in edits.followed(step)]


def _hidden_blobs(calls: Sequence[Call], shown: set[Blob]) -> frozenset[Blob]:
    kept = shown | {blob for call in calls for blob in _kept_blobs(call)}
    for call in reversed(calls):
        if call.is_view and not kept.isdisjoint(call.tops):
            kept.update(call.bottoms)
    return frozenset(top for call in calls for top in call.tops) - kept


def _kept_blobs(call: Call) -> list[Blob]:
    """Inputs keep their values between passes, and Python layers may look at theirs any time."""
    if isinstance(call.layer, Holding | PythonLayer):
        return call.bottoms + call.tops
    roles = zip(call.tops, call.tops_read, call.loss_weights, strict=True)
    return call.aliases + [top for top, is_read, weight in roles if weight or not is_read]
