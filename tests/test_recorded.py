"""Every layer type, net rule, solver and policy against values recorded from real Caffe."""

import pytest

import caffe_sd
from conformance.jobs import worst_difference
from conformance.record import read_recorded, recorded_jobs

JOBS = list(recorded_jobs())


@pytest.fixture(scope="module")
def recorded():
    return read_recorded()


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_matches_real_caffe(job, recorded, tmp_path):
    assert recorded[job.name], "run python -m conformance.record"
    error, where = worst_difference(job.run(tmp_path), recorded[job.name])
    assert error <= job.tolerance, where


def test_every_bvlc_layer_type_is_recorded():
    covered = {job.name.split("/")[0] for job in JOBS if job.group == "layers"}
    # HDF5Output has no top to record; tests/layers reads its file back.
    assert len(covered | {"HDF5Output"}) == 61
    assert covered <= set(caffe_sd.layer_type_list())
