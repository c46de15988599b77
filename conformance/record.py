"""`python -m conformance.record` stores real Caffe's results for the test suite."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conformance.data_cases import data_jobs
from conformance.jobs import Job, run_in_real_caffe
from conformance.layer_cases import layer_jobs
from conformance.net_cases import net_jobs, solver_jobs
from conformance.probe import Results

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
    # One array of numbers and one index: thousands of tiny members would be mostly headers.
    index = {name: a.item() if a.dtype.kind == "U" else a.shape for name, a in arrays.items()}
    numbers = [array.ravel() for array in arrays.values() if array.dtype.kind != "U"]
    np.savez_compressed(
        RECORDED,
        index=json.dumps(index).encode(),
        numbers=np.concatenate(numbers, dtype=np.float32),
    )


def read_recorded() -> dict[str, Results]:
    with np.load(RECORDED) as file:
        index, numbers = json.loads(file["index"].item()), file["numbers"]
    recorded: dict[str, Results] = {}
    for key, entry in index.items():
        job, name = key.split("|")
        if isinstance(entry, str):
            array = np.array(entry)
        else:
            array, numbers = numbers[: math.prod(entry)].reshape(entry), numbers[math.prod(entry) :]
        recorded.setdefault(job, {})[name] = array
    return recorded


if __name__ == "__main__":
    main()
