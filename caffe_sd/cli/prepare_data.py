"""prepare_data."""

from argparse import Namespace
from pathlib import Path

from caffe_sd.cli import flags
from caffe_sd.recipes.datasets import DATASETS, fetch
from caffe_sd.recipes.prepare import create_raw, preprocess

_STEPS = ("get", "create", "preprocess")


def add_arguments(parser: flags.Parser, name: str) -> None:
    parser.add_argument("dataset", choices=DATASETS)
    parser.add_argument(
        "--archive",
        metavar="PATH",
        help="a local tar archive, or a folder of the data set's files, in place of the download",
    )
    parser.add_argument(
        "--root",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="files go to DIR/data/<dataset>, databases to DIR/examples/<dataset> (default .)",
    )
    parser.add_argument("--backend", choices=("leveldb", "lmdb"), default="leveldb", type=str.lower)
    parser.add_argument(
        "--step",
        choices=_STEPS,
        help="do only one step: get the files, create raw databases, or standardise and pad them",
    )
    parser.add_argument(
        "--link",
        default="1",
        metavar="N",
        help="also link the result as ..._padding<N> (default 1)",
    )


def run(args: Namespace) -> None:
    dataset = DATASETS[args.dataset]
    files, databases = (args.root / folder / dataset.name for folder in ("data", "examples"))
    steps = [args.step] if args.step else _STEPS
    if "get" in steps:
        fetch(dataset, files, args.archive)
    if "create" in steps:
        create_raw(dataset, files, databases, args.backend)
    if "preprocess" in steps:
        preprocess(dataset.name, databases, args.backend, ("1", args.link))
