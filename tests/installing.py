"""`make test-install`: the last commit, installed three ways into a new environment with no extras.

It needs the package index. PIP_CONSTRAINT may name a file that pins torch and the rest.
"""

import os
import sys
from pathlib import Path
from subprocess import check_call

import pytest

from tests.helpers import ROOT, numbers, run
from tests.recipes.test_recipes import write_archive


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    check_call([os.environ.get("INSTALL_PYTHON", sys.executable), "-m", "venv", home / "env"])
    check_call(["git", "clone", "--quiet", ROOT, home / "clone"])
    check_call([sys.executable, "-m", "build", "--outdir", home, home / "clone"])
    return home


@pytest.mark.parametrize("pattern", ["*.whl", "*.tar.gz", "clone"])
def test_an_installed_copy_does_the_main_job(home, pattern):
    source = next(home.glob(pattern))
    pip = [home / "env/bin/python", "-m", "pip", "--quiet"]
    check_call([*pip, "uninstall", "--yes", "caffe-sd"])
    # Only caffe-sd itself may be built, which proves that no compiler is needed.
    wheels_only = ["--only-binary=:all:", "--no-binary=caffe-sd"][: 1 + (pattern != "*.whl")]
    check_call(
        [*pip, "install", *wheels_only, f"git+{source.as_uri()}" if source.is_dir() else source]
    )
    assert list(home.glob("env/lib/*/site-packages/caffe_sd/py.typed"))

    def caffe(words):
        return run(*words.split(), command=[home / "env/bin/caffe-sd"])

    write_archive("cifar10")
    caffe("prepare_data cifar10 --backend=lmdb --archive=archive.tar.gz")
    sources = "--{0}_source=examples/cifar10/cifar10_{0}_lmdb_padding2"
    caffe(
        f"make_net --depth=8 --backend=lmdb --output=. {sources.format('train')} {sources.format('test')}"
    )
    log = caffe("train_stochdep --solver=solver3.prototxt --set=max_iter=3 --set=test_iter=1")
    assert numbers("loss", log) and Path("solver3_iter_3.caffemodel").exists()
    assert numbers("accuracy", caffe("demo --iterations=160"))[-1] > 0.5
