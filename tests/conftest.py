import pytest
from hypothesis import HealthCheck, settings

import caffe_sd
from caffe_sd import logs
from caffe_sd.cli.main import main
from caffe_sd.layers import registry

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with a fixed seed and the default log."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GLOG_minloglevel", raising=False)
    caffe_sd.set_random_seed(0)
    logs.set_level(0)
    monkeypatch.setattr(registry, "_TYPES", registry.layer_type_list() and dict(registry._TYPES))
    handlers = list(logs.logger.handlers)
    yield
    for handler in set(logs.logger.handlers) - set(handlers):
        logs.logger.removeHandler(handler)
        handler.close()


@pytest.fixture
def caffe(capsys):
    """Runs a command line in this process, checks its exit status, and returns what it said."""

    def run(*words, status=0):
        capsys.readouterr()
        found = main([str(word) for word in words])
        said = "".join(capsys.readouterr())
        assert found == status, said
        return said

    return run
