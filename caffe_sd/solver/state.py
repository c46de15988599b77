"""All that training changes and a snapshot keeps: how an update moves it, and how it is stored."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from caffe_sd.formats.solver_state import RUN_VERSION, State
from caffe_sd.net.net import Net
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.proto.binary import StoredBlob
from caffe_sd.solver.averaging import Average
from caffe_sd.solver.divergence import check_weights
from caffe_sd.solver.losses import Losses
from caffe_sd.solver.lr_policies import Schedule
from caffe_sd.solver.parallel import Team
from caffe_sd.solver.progress import resume_nets, warn_of_other_survival
from caffe_sd.solver.snapshots import WeightsWriter
from caffe_sd.solver.update import Updater
from caffe_sd.support.errors import located
from caffe_sd.support.files import StrPath
from caffe_sd.support.logs import logger

_Progress = pb.RunRecord.NetProgress
_ANNOUNCED_STEPS = {"multistep": "MultiStep", "plateau": "Plateau"}


class TrainingState:
    def __init__(
        self,
        settings: pb.SolverParameter,
        nets: Sequence[Net],
        team: Team,
        seed: int,
        stochastic_depth: bool,
    ) -> None:
        """`nets` has the train net, then the test nets."""
        self._settings, self._nets, self._rank, self._seed = settings, nets, team.rank, seed
        self._stochastic_depth = stochastic_depth
        self._net = net = nets[0]
        self.iteration = 0
        self.losses = Losses(net, team, settings.average_loss)
        blobs = [learnable.blob for learnable in net.learnables]
        self.average = Average(blobs, settings.ema_decay) if settings.ema_decay else None
        self._schedule = Schedule()
        self._updater = Updater(settings, net.learnables, net.context)

    def _coming_schedule(self) -> Schedule:
        return self._schedule.advanced(self._settings, self.iteration, self.losses.smoothed)

    @property
    def coming_rate(self) -> float:
        return self._coming_schedule().rate(self._settings, self.iteration)

    def update(self, logs_rate: bool) -> None:
        settings, before = self._settings, self._schedule
        if settings.lr_policy == "plateau":
            self.losses.read()
        self._schedule = now = self._coming_schedule()
        if now.steps != before.steps and (name := _ANNOUNCED_STEPS.get(settings.lr_policy)):
            logger.info("%s Status: Iteration %d, step = %d", name, self.iteration, now.steps)
        rate = now.rate(settings, self.iteration)
        if logs_rate:
            logger.info("Iteration %d, lr = %g", self.iteration, rate)
        self._updater.apply(rate, self.iteration, set(self._net.layers_chosen) or None)
        if self.average:
            self.average.update()
        self.iteration += 1

    def _survival(self) -> list[float]:
        return self._net.survival_rates if self._stochastic_depth else []

    def stored(self, ranks: list[_Progress], test_nets: list[_Progress]) -> State:
        """With the progress of each rank's train net, and of the test nets."""
        check_weights(self._net, self.iteration)
        record = pb.RunRecord(
            version=RUN_VERSION,
            seed=self._seed,
            net=[ranks[0], *test_nets],
            other_rank=ranks[1:],
            survival=self._survival(),
            scaling=pb.SurvivalRecord(scaled=self._net.scaling.record(is_saved=True)),
            recent_loss=self.losses.recent,
            averaged_iterations=self.average.count if self.average else None,
        )
        history = [StoredBlob(array) for array in self._updater.history()]
        average, schedule = self.average.stored() if self.average else [], self._schedule
        return State(self.iteration, schedule.steps, "", history, record, average, schedule.plateau)

    def writers(self) -> list[WeightsWriter]:
        """For the weights, and for their average if there is one."""
        deployed, diffs = self._nets[:2][-1], self._settings.snapshot_diff
        write = partial(self._net.write_weights, diffs=diffs, deployed=deployed)
        return [write, self.average.in_place()(write)] if self.average else [write]

    def restore(self, path: StrPath, state: State, weights: Path | None) -> None:
        record = state.record
        with located(path):
            self._updater.restore(state.history)
        if weights:
            self._net.resume_from(weights, state.iteration, record)
        self.iteration = state.iteration
        self._schedule = Schedule(state.current_step, state.plateau)
        if self.average:
            # Under other survival the weights are rescaled, which the average would not follow.
            is_alike = list(record.survival) == self._survival()
            with located(path):
                self.average.restore(state.average * is_alike, record.averaged_iterations)
        self.losses.recent.clear()
        if record.version:
            warn_of_other_survival(record.survival, self._survival())
            self._seed = self._seed if self._settings.random_seed >= 0 else record.seed
            self.losses.recent.extend(record.recent_loss)
            resume_nets(self._nets, record, self._seed, self._rank)
