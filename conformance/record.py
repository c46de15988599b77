"""`python -m conformance.record` stores real Caffe's results for the test suite."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conformance.data_cases import data_jobs
from conformance.jobs import Job, run_in_real_caffe
from conformance.layer_cases import layer_jobs
from conformance.net_cases import net_jobs, solver_jobs

RECORDED = Path(__file__).resolve().parents[1] / "tests/recorded/real_caffe.npz"


def recorded_jobs() -> Iterator[Job]:
    yield from (*layer_jobs(6), *data_jobs(6), *net_jobs(), *solver_jobs())


def main() -> None:
    jobs = list(recorded_jobs())
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(jobs))]
        for job, folder in zip(jobs, folders, strict=True):
            job.write(folder, for_oracle=True)
        arrays = {}
        for job, results in zip(jobs, run_in_real_caffe(folders), strict=True):
            if isinstance(results, str):
                raise SystemExit(f"{job.name}: {results}")
            arrays |= {f"{job.name}|{name}": array for name, array in job.compared(results).items()}
    RECORDED.parent.mkdir(exist_ok=True)
    np.savez_compressed(RECORDED, **arrays)


if __name__ == "__main__":
    main()
