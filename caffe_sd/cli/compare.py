"""compare."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from caffe_sd.cli import flags
from caffe_sd.cli.children import Children
from caffe_sd.recipes.comparison import Comparison, Settings, working_in
from caffe_sd.recipes.datasets import DATASETS, fetch, read_archive
from caffe_sd.recipes.resnet import ResNet, blocks_for_depth
from caffe_sd.stochdepth.survival import Survival
from caffe_sd.support.errors import import_extra, require


def _rates(text: str) -> list[float]:
    try:
        return list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        raise ArgumentTypeError(f'expected rates with commas, not "{text}"') from None


def add_arguments(parser: flags.Parser, name: str) -> None:
    add = parser.add_argument
    add("--dataset", choices=DATASETS, default="cifar10", help="default cifar10")
    add(
        "--archive",
        type=Path,
        metavar="PATH",
        help="an archive or folder of the data set's files or pictures, in place of data/<dataset>",
    )
    add("--depth", type=flags.positive, default=110, help="layers, 6n + 2 (default 110)")
    add("--max_iter", type=flags.positive, default=200_000, help="default 200000")
    add("--batch_size", type=flags.positive, default=128, help="default 128")
    add(
        "--bn_decay",
        type=float,
        default=ResNet.bn_decay,
        help=f"BatchNorm's moving_average_fraction (default {ResNet.bn_decay})",
    )
    add(
        "--seeds",
        type=flags.positive,
        default=1,
        metavar="N",
        help="runs an arm; adds the mean and spread",
    )
    add(
        "--jobs",
        type=flags.positive,
        default=1,
        metavar="N",
        help="runs at once, each on an equal share of the threads (default 1)",
    )
    add(
        "--validation", type=int, default=0, metavar="N", help="hold out the last N training images"
    )
    add(
        "--sweep",
        type=_rates,
        metavar="RATES",
        help="in place of --survival: several rates for the last block, as 0.2,0.5,0.8, a run each",
    )
    flags.add_survival(parser)
    flags.add_overrides(parser)
    flags.add_device(parser)
    add(
        "--output",
        type=Path,
        default="build/comparison",
        metavar="DIR",
        help="default build/comparison; the same command goes on with what it holds",
    )


def _passed_on(args: Namespace, names: Iterable[str]) -> list[str]:
    def text(value: object) -> str:
        if isinstance(value, dict):
            value = [f"{key}:{item}" for key, item in value.items()]
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    values = {name: getattr(args, name) for name in names}
    return [f"--{name}={text(value)}" for name, value in values.items() if value not in (None, [])]


def _survival_flags(args: Namespace, rates: Sequence[float]) -> list[str]:
    parser = flags.Parser("", "")
    flags.add_survival(parser)
    names = vars(parser.parse([])).keys() - ({"survival"} if rates else set())
    return _passed_on(args, sorted(names))


def run(args: Namespace) -> None:
    # Whatever can be refused is refused before the first arm has taken its hours.
    import_extra("matplotlib", "pictures")
    require(not args.sweep or args.survival is None, "give --sweep or --survival, not both")
    dataset, blocks = DATASETS[args.dataset], blocks_for_depth(args.depth, 3, "basic")
    options = flags.survival_options(args)
    rate = Survival(**options).rate
    rates = args.sweep or ([rate] if isinstance(rate, float) else [])
    for one in rates or [rate]:
        Survival(**options | {"rate": one}).rates([f"Eltwise{n + 1}" for n in range(sum(blocks))])
    settings = Settings(
        blocks,
        *(args.batch_size, args.bn_decay, args.max_iter, args.validation, args.set),
        _passed_on(args, ["precision", "dialect", "layers"]),
        _survival_flags(args, rates),
    )
    # These may change between sittings.
    children = Children(args.jobs, _passed_on(args, ["gpu", "capture"]))
    with working_in(args.output):
        if args.archive:
            data = read_archive(dataset, args.archive)
        else:
            data = fetch(dataset, Path("data", dataset.name))
        print(Comparison(data, settings, args.output).run(children, args.seeds, rates))
    pictures = "curves.png" + " and sweep.png" * (len(rates) > 1)
    print(f"In {args.output}, results.md has this table, beside {pictures}")
