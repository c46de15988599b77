"""demo."""

from argparse import Namespace
from pathlib import Path

from caffe_sd.cli import flags, train
from caffe_sd.recipes.demo import prepare_demo


def add_arguments(parser: flags.Parser, name: str) -> None:
    parser.add_argument(
        "--output", type=Path, default="caffe-sd-demo", metavar="DIR", help="default caffe-sd-demo"
    )
    parser.add_argument("--iterations", type=flags.positive, default=1200, help="default 1200")


def run(args: Namespace) -> None:
    solver = prepare_demo(args.output, args.iterations)
    parser = flags.Parser("demo", "")
    train.add_arguments(parser, "train_stochdep")
    training = parser.parse([f"--solver={solver}"])
    training.command = "train_stochdep"
    train.run(training)
