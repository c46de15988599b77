"""For each layer type, a function from a random generator to a small net around that layer."""

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

from caffe_sd.proto import caffe_pb2 as pb
from conformance.jobs import Job
from conformance.prototxt import layer

Shape = Sequence[int]
# A bottom's shape; or its shape, its kind of values, and whether it takes a gradient.
Bottom = Shape | tuple[Shape, str | int, bool]
Case = Callable[[Random], Job]

CASES: dict[str, Case] = {}


def case(*types: str) -> Callable[[Callable[[Random, str], Job]], None]:
    def add(make: Callable[[Random, str], Job]) -> None:
        for kind in types:
            CASES[kind] = lambda random, kind=kind: make(random, kind)  # type: ignore[misc]

    return add


def around(
    kind: str,
    bottoms: Sequence[Bottom],
    tops: int = 1,
    spec: dict[str, Any] | None = None,
    weighted: int = 99,
    **fields: Any,
) -> Job:
    """Parameter layers feed the bottoms that take a gradient, and loss weights start backward."""
    text, kinds, learns = "", {}, False
    for index, bottom in enumerate(bottoms):
        shape, values, learned = (
            bottom if bottom and not isinstance(bottom[0], int) else (bottom, "normal", True)
        )
        source, field = ("Parameter", "parameter_param") if learned else ("Input", "input_param")
        text += layer(source, [], [f"x{index}"], **{field: {"shape": {"dim": list(shape)}}})
        kinds[f"x{index}"], learns = values, learns or learned
    if not kind.endswith("Loss") and weighted:
        fields["loss_weight"] = [int(top < weighted) for top in range(tops)]
    text += layer(kind, list(kinds), [f"y{index}" for index in range(tops)], **fields)
    return Job("layers", kind, {"net.prototxt": text}, {"inputs": kinds} | (spec or {}))


def sizes(random: Random, rank: int | None = None, low: int = 2, high: int = 5) -> list[int]:
    return [
        random.randint(low, high) for _ in range(random.randint(2, 4) if rank is None else rank)
    ]


def flip(random: Random) -> bool:
    return random.random() < 0.5


def any_axis(random: Random, shape: Shape) -> int:
    return random.randrange(-len(shape), len(shape))


def without(shape: Shape, axis: int) -> list[int]:
    return [size for at, size in enumerate(shape) if at != axis % len(shape)]


def rewritten(job: Job, layers: str) -> Job:
    """Real Caffe gets the same inputs, then `layers` in place of the last layer."""
    text = job.files["net.prototxt"]
    job.oracle_files = {"net.prototxt": text[: text.rindex("layer {")] + layers}
    job.only = r"^(data|diff) (x|y)0( |$)"
    return job


@case("AbsVal", "BNLL", "Sigmoid", "TanH", "Split", "Silence")
def _plain(random: Random, kind: str) -> Job:
    return around(kind, [sizes(random)], {"Split": 3, "Silence": 0}.get(kind, 1))


@case("ReLU", "ELU", "Exp", "Log", "Power", "Threshold", "Dropout")
def _one_setting(random: Random, kind: str) -> Job:
    affine = {"scale": random.uniform(0.5, 2), "shift": random.choice([0, 0.3])}
    settings = {
        "ReLU": {"negative_slope": random.choice([0, 0.1, -0.5])},
        "ELU": {"alpha": random.uniform(0, 2)},
        "Exp": {"base": random.choice([-1, 2, 0.5]), **affine},
        "Log": {"base": random.choice([-1, 2, 10]), **affine},
        "Power": {"power": random.choice([1, 2, 0.5, -1.5, 3, 0]), **affine},
        "Threshold": {"threshold": random.uniform(-1, 1)},
        "Dropout": {"dropout_ratio": 0.3},
    }[kind]
    bottom = (
        sizes(random),
        "positive" if kind in ("Log", "Power") else "normal",
        kind != "Threshold",
    )
    return around(kind, [bottom], spec={"phase": pb.TEST}, **{f"{kind.lower()}_param": settings})


@case("Swish")
def _swish(random: Random, kind: str) -> Job:
    beta = random.choice([1, 0.5, 2])
    return rewritten(
        around(kind, [sizes(random)], swish_param={"beta": beta}),
        layer("Power", ["x0"], ["a"], power_param={"scale": beta})
        + layer("Sigmoid", ["a"], ["b"])
        + layer("Eltwise", ["x0", "b"], ["y0"], eltwise_param={"operation": 0}, loss_weight=1),
    )


@case("Clip")
def _clip(random: Random, kind: str) -> Job:
    low, high = random.uniform(-1, 0), random.uniform(0.1, 1)
    return rewritten(
        around(kind, [sizes(random)], clip_param={"min": low, "max": high}),
        layer("Power", ["x0"], ["a"], power_param={"shift": -low})
        + layer("ReLU", ["a"], ["b"])
        + layer("Power", ["b"], ["c"], power_param={"scale": -1, "shift": high - low})
        + layer("ReLU", ["c"], ["d"])
        + layer("Power", ["d"], ["y0"], power_param={"scale": -1, "shift": high}, loss_weight=1),
    )


@case("PReLU")
def _prelu(random: Random, kind: str) -> Job:
    return around(kind, [sizes(random)], prelu_param={"channel_shared": flip(random)})


@case("Convolution", "Deconvolution", "Im2col")
def _convolution(random: Random, kind: str) -> Job:
    rank = random.choice([1, 2, 2, 2, 3, 4])
    batch, group = sizes(random, random.choice([1, 1, 1, 0, 2]), 1, 2), random.choice([1, 1, 2, 3])
    settings: dict[str, Any] = {"axis": len(batch)}
    for name, low, high in (
        ("kernel_size", 1, 3),
        ("stride", 1, 2),
        ("pad", 0, 1),
        ("dilation", 1, 2),
    ):
        if rank == 2 and name != "dilation" and random.random() < 0.3:
            settings |= {
                f"{name.removesuffix('_size')}_{axis}": random.randint(low, high) for axis in "hw"
            }
        else:
            settings[name] = sizes(random, random.choice([1, rank]), low, high)
    pairs = 1 if kind == "Im2col" else random.choice([1, 1, 1, 2])
    if kind != "Im2col":
        settings |= {
            "num_output": group * random.randint(1, 2),
            "group": group,
            "bias_term": flip(random),
        }
    image = sizes(random, rank, 3, 4) if kind == "Deconvolution" else sizes(random, rank, 5, 6)
    return around(
        kind,
        [[*batch, group * random.randint(1, 2), *image]] * pairs,
        pairs,
        convolution_param=settings,
    )


@case("Pooling")
def _pooling(random: Random, kind: str) -> Job:
    settings: dict[str, Any] = {"pool": random.randint(0, 1)}
    if random.random() < 0.15:
        settings["global_pooling"] = True
    else:
        for axis in "hw":
            kernel = random.randint(2, 4)
            settings |= {
                f"kernel_{axis}": kernel,
                f"stride_{axis}": random.randint(1, kernel),
                f"pad_{axis}": random.randrange(kernel),
            }
    bottom = (
        sizes(random, 2, 1, 2) + sizes(random, 2, 4, 8),
        random.choice(["normal", "tied"]),
        True,
    )
    tops = 1 + (settings["pool"] == 0 and flip(random))
    return around(kind, [bottom], tops, weighted=1, pooling_param=settings)


@case("SPP")
def _spp(random: Random, kind: str) -> Job:
    settings = {"pyramid_height": random.randint(1, 3), "pool": random.randint(0, 1)}
    return around(
        kind, [[2, 2, random.choice([8, 11, 13]), random.choice([7, 10, 12])]], spp_param=settings
    )


@case("LRN")
def _lrn(random: Random, kind: str) -> Job:
    settings = {
        "local_size": random.choice([1, 3, 5, 7]),
        "alpha": random.uniform(0.1, 2),
        "beta": random.choice([0.75, 0.4]),
        "k": random.choice([1, 2]),
        "norm_region": random.randint(0, 1),
    }
    return around(kind, [sizes(random, 4)], lrn_param=settings)


@case("MVN")
def _mvn(random: Random, kind: str) -> Job:
    settings = {
        "normalize_variance": flip(random),
        "across_channels": flip(random),
        "eps": random.choice([1e-9, 0.1]),
    }
    return around(kind, [sizes(random, random.randint(3, 4), 3)], mvn_param=settings)


@case("BatchNorm")
def _batch_norm(random: Random, kind: str) -> Job:
    settings: dict[str, Any] = {
        "moving_average_fraction": random.choice([0.999, 0.5]),
        "eps": random.choice([1e-5, 0.1]),
    }
    if flip(random):
        settings["use_global_stats"] = flip(random)
    shape = random.choice([sizes(random, low=3), [4, 3, 8, 10]])
    return around(
        kind,
        [shape],
        spec={"phase": random.choice([0, 0, 1]), "passes": 2},
        batch_norm_param=settings,
    )


@case("Softmax", "Tile", "Reduction", "InnerProduct", "Flatten")
def _along_an_axis(random: Random, kind: str) -> Job:
    shape = sizes(random)
    axis = any_axis(random, shape)
    field, settings = {
        "Softmax": ("softmax_param", {}),
        "Tile": ("tile_param", {"tiles": random.randint(1, 3)}),
        "Reduction": (
            "reduction_param",
            {"operation": random.randint(1, 4), "coeff": random.choice([1, -0.7])},
        ),
        "InnerProduct": (
            "inner_product_param",
            {"num_output": 3, "transpose": flip(random), "bias_term": flip(random)},
        ),
        "Flatten": ("flatten_param", {"end_axis": random.choice([-1, axis])}),
    }[kind]
    job = around(kind, [shape], **{field: {"axis": axis, **settings}})
    # Caffe's Flatten takes its bottom's diff away from the Parameter layer.
    job.only = "^(?!param)" if kind == "Flatten" else ""
    return job


@case("Scale", "Bias")
def _scale(random: Random, kind: str) -> Job:
    shape = sizes(random)
    axis = random.randrange(len(shape))
    count = random.randint(-1, len(shape) - axis)
    settings = {"axis": axis, "num_axes": count} | (
        {"bias_term": flip(random)} if kind == "Scale" else {}
    )
    operand = [shape[axis:] if count < 0 else shape[axis : axis + count]] * flip(random)
    return around(kind, [shape, *operand], **{f"{kind.lower()}_param": settings})


@case("Eltwise")
def _eltwise(random: Random, kind: str) -> Job:
    operation, count = random.randint(0, 2), random.randint(2, 4)
    settings: dict[str, Any] = {"operation": operation}
    if operation == 1 and flip(random):
        settings["coeff"] = [random.choice([1, -1, 0.3]) for _ in range(count)]
    return around(
        kind,
        [(sizes(random), random.choice(["normal", "tied"]), True)] * count,
        eltwise_param=settings,
    )


@case("Concat", "Slice")
def _concat(random: Random, kind: str) -> Job:
    shape, parts = sizes(random), sizes(random, random.randint(2, 3), 1, 3)
    axis = any_axis(random, shape)
    name = f"{kind.lower()}_dim" if axis >= 0 and flip(random) else "axis"
    resized = [
        [size if at == axis % len(shape) else old for at, old in enumerate(shape)]
        for size in (*parts, sum(parts), 6)
    ]
    if kind == "Concat":
        return around(kind, resized[:-2], concat_param={name: axis})
    if flip(random):
        return around(kind, resized[-1:], len(parts), slice_param={name: axis})
    points = [sum(parts[:end]) for end in range(1, len(parts))]
    return around(kind, resized[-2:-1], len(parts), slice_param={name: axis, "slice_point": points})


@case("Reshape")
def _reshape(random: Random, kind: str) -> Job:
    dims, axis, count = random.choice(
        [
            ([0, -1], 0, -1),
            ([2, -1, 0], 1, -1),
            ([1], -1, 0),
            ([1, 1], 2, 0),
            ([-1], 1, 2),
            ([-1, 2], -3, -1),
        ]
    )
    return around(
        kind,
        [[3, 4, 2, 6]],
        reshape_param={"shape": {"dim": dims}, "axis": axis, "num_axes": count},
    )


@case("Crop")
def _crop(random: Random, kind: str) -> Job:
    shape = sizes(random, low=4, high=5)
    axis = random.randrange(len(shape))
    offset = sizes(random, random.choice([0, 1, len(shape) - axis]), 0, 1)
    reference = (sizes(random, len(shape), 1, 3), "normal", False)
    return around(kind, [shape, reference], crop_param={"axis": axis, "offset": offset})


@case("ArgMax")
def _argmax(random: Random, kind: str) -> Job:
    shape = sizes(random)
    settings = {"top_k": random.randint(1, 2), "out_max_val": flip(random)}
    if flip(random):
        settings["axis"] = any_axis(random, shape)
    return around(kind, [(shape, random.choice(["normal", "tied"]), False)], argmax_param=settings)


@case("BatchReindex", "Filter")
def _rows(random: Random, kind: str) -> Job:
    shape = sizes(random, low=4)
    if kind == "Filter":
        return around(kind, [shape, [shape[0], 2], (shape[:1], 3, False)], 2)
    return around(kind, [shape, ([random.randint(1, 7)], shape[0], False)])


@case("Embed")
def _embed(random: Random, kind: str) -> Job:
    return around(
        kind,
        [(sizes(random), 6, False)],
        embed_param={"input_dim": 6, "num_output": 3, "bias_term": flip(random)},
    )


@case("Parameter", "Input")
def _source(random: Random, kind: str) -> Job:
    return around("TanH", [(sizes(random), "normal", kind == "Parameter")])


def _loss_settings(random: Random, ignorable: int) -> dict[str, Any]:
    settings = random.choice(
        [{}, {"normalize": flip(random)}, {"normalization": random.randint(0, 3)}]
    )
    return settings | ({"ignore_label": ignorable} if flip(random) else {})


@case("SoftmaxWithLoss", "InfogainLoss", "Accuracy")
def _classifying(random: Random, kind: str) -> Job:
    shape = sizes(random, low=3)
    axis = random.choice([-1, *range(1, len(shape))])
    classes = shape[axis]
    labels = (without(shape, axis), classes, False)
    if kind == "Accuracy":
        settings = {"axis": axis, "top_k": random.randint(1, 2)} | (
            {"ignore_label": 1} if flip(random) else {}
        )
        return around(
            kind,
            [(shape, "normal", False), labels],
            random.randint(1, 2),
            weighted=0,
            accuracy_param=settings,
        )
    bottoms: list[Bottom] = [(shape, random.choice(["normal", "wide"]), True), labels]
    loss_param = _loss_settings(random, 1)
    if kind == "InfogainLoss":
        bottoms.append(([classes, classes], "positive", False))
        loss_param.pop("normalize", None)
    field = "infogain_loss_param" if kind == "InfogainLoss" else "softmax_param"
    return around(kind, bottoms, loss_param=loss_param, **{field: {"axis": axis}})


@case("MultinomialLogisticLoss", "HingeLoss")
def _one_label(random: Random, kind: str) -> Job:
    shape = sizes(random, 2)
    if kind == "HingeLoss":
        return around(
            kind,
            [shape, (shape[:1], shape[1], False)],
            hinge_loss_param={"norm": random.randint(1, 2)},
        )
    return around(kind, [(shape, "positive", True), (shape[:1], shape[1], False)])


@case("EuclideanLoss")
def _euclidean(random: Random, kind: str) -> Job:
    shape = sizes(random)
    return around(
        kind, [shape, [shape[0], math.prod(shape[1:])]], loss_weight=random.choice([1, 0.3])
    )


@case("SigmoidCrossEntropyLoss")
def _cross_entropy(random: Random, kind: str) -> Job:
    shape = sizes(random)
    bottoms = [
        (shape, random.choice(["normal", "wide"]), True),
        (shape, random.choice(["positive", 2]), False),
    ]
    return around(kind, bottoms, loss_param=_loss_settings(random, 1))


@case("ContrastiveLoss")
def _contrastive(random: Random, kind: str) -> Job:
    shape = sizes(random, 2, 3, 6)
    settings = {"margin": random.choice([3, 9]), "legacy_version": flip(random)}
    return around(kind, [shape, shape, (shape[:1], 2, False)], contrastive_loss_param=settings)


@case("LSTMUnit")
def _lstm_unit(random: Random, kind: str) -> Job:
    count, size = sizes(random, 2)
    return around(kind, [[1, count, size], [1, count, 4 * size], ([1, count], 2, False)], 2)


@case("LSTM", "RNN")
def _recurrent(random: Random, kind: str) -> Job:
    steps, count, size = sizes(random, 3, 2, 4)
    exposed = flip(random) * (2 if kind == "LSTM" else 1)
    bottoms: list[Bottom] = [
        [steps, count, *sizes(random, random.randint(1, 2), 2, 3)],
        ([steps, count], 2, False),
    ]
    bottoms += [[count, 3]] * flip(random) + [([1, count, size], "normal", False)] * exposed
    settings = {"num_output": size, "expose_hidden": bool(exposed)}
    job = around(kind, bottoms, 1 + exposed, {"passes": 2}, weighted=1, recurrent_param=settings)
    # Caffe uses the exposed state's diffs as scratch space.
    job.only = r"^(?!diff (y[12]|x[1-4]))"
    return job


def layer_jobs(count: int) -> Iterator[Job]:
    for kind, make in CASES.items():
        for seed in range(count):
            job = make(Random(f"{kind} {seed}"))
            job.name, job.spec["seed"] = f"{kind}/{seed}", seed
            yield job
