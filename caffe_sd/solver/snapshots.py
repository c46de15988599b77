"""Where a run's snapshots go, and which ones are there."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from caffe_sd.errors import CaffeError
from caffe_sd.files import StrPath, make_folder, os_errors
from caffe_sd.logs import logger
from caffe_sd.net_core import companion_path
from caffe_sd.proto import caffe_pb2 as pb
from caffe_sd.solver.state import find_weights, read_state
from caffe_sd.weights import read_weights

_RECOVERY = "_recovery"


@dataclass(frozen=True)
class SnapshotFiles:
    weights: str
    state: str

    def remove(self) -> None:
        # The state goes first, so that none is ever left without its weights.
        for path in (self.state, self.weights, companion_path(self.weights)):
            Path(path).unlink(missing_ok=True)


class SnapshotFolder:
    def __init__(self, settings: pb.SolverParameter, solver_path: StrPath | None) -> None:
        solver = Path(solver_path or "solver")
        self.prefix = settings.snapshot_prefix
        if not settings.HasField("snapshot_prefix"):
            self.prefix = os.path.splitext(solver)[0]
        elif os.path.isdir(self.prefix):
            self.prefix = os.path.join(self.prefix, solver.stem)
        self.is_hdf5 = settings.snapshot_format == settings.HDF5
        self.folder = os.path.dirname(self.prefix) or "."

    def files(self, iteration: int, recovery: bool = False) -> SnapshotFiles:
        stem = f"{self.prefix}{_RECOVERY * recovery}_iter_{iteration}"
        suffix = ".h5" * self.is_hdf5
        return SnapshotFiles(f"{stem}.caffemodel{suffix}", f"{stem}.solverstate{suffix}")

    def check_writable(self) -> None:
        try:
            make_folder(self.folder)
            with os_errors("write to", self.folder):
                tempfile.TemporaryFile(dir=self.folder).close()
        except CaffeError as error:
            raise CaffeError(f'snapshot_prefix "{self.prefix}": {error}') from error

    def _states(self) -> list[tuple[int, bool, str]]:
        """(iteration, is a recovery snapshot, path) of each state, newest first."""
        name = re.escape(os.path.basename(self.prefix))
        pattern = re.compile(rf"{name}({_RECOVERY})?_iter_(\d+)\.solverstate(\.h5)?")
        entries = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        matches = filter(None, map(pattern.fullmatch, entries))
        found = [(int(m[2]), bool(m[1]), os.path.join(self.folder, m[0])) for m in matches]
        return sorted(found, reverse=True)

    def newest_whole(self) -> str | None:
        for _, _, path in self._states():
            try:
                read_weights(find_weights(path, read_state(path).weights))
            except CaffeError as error:
                logger.warning("Passing over a snapshot that is not whole: %s", error)
            else:
                return path
        return None
