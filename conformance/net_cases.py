"""Jobs for the rules of building a net, and for the solvers."""

from collections.abc import Iterator
from pathlib import Path

from conformance.data_cases import pixels, write_datums
from conformance.jobs import Job
from conformance.prototxt import layer

_INPUT = layer("Input", [], ["x"], input_param={"shape": {"dim": [4, 3, 8, 8]}})


def _layer(kind: str, name: str, bottoms: str, top: str = "", extra: str = "") -> str:
    wiring = "".join(f'bottom: "{bottom}" ' for bottom in bottoms.split())
    wiring += "".join(f'top: "{blob}" ' for blob in (top or name).split())
    settings = {
        "Convolution": "convolution_param { num_output: 3 kernel_size: 3 pad: 1 }",
        "InnerProduct": "inner_product_param { num_output: 3 }",
        "Scale": "scale_param { bias_term: true }",
    }.get(kind, "")
    return f'layer {{ name: "{name}" type: "{kind}" {wiring}{settings} {extra} }}\n'


def _conv(name: str, bottom: str, extra: str = "") -> str:
    return _layer("Convolution", name, bottom, extra=extra)


def _normed(name: str, bottom: str) -> str:
    return (
        _conv(name, bottom)
        + _layer("BatchNorm", f"{name}_bn", name, name)
        + _layer("Scale", f"{name}_scale", name, name)
    )


_LOSS = "loss_weight: 1"
_BLOCK = (
    _normed("a", "x") + _layer("ReLU", "a_relu", "a", "a") + _normed("b", "a")
    + _layer("Eltwise", "sum", "a b") + _layer("ReLU", "relu", "sum", "sum")
)  # fmt: skip
_RULED = (
    _conv("always", "x")
    + _conv("train", "x", "include { phase: TRAIN }")
    + _conv("staged", "x", 'include { stage: "a" stage: "b" } include { min_level: 3 }')
    + _conv("excluded", "x", 'exclude { not_stage: "a" } exclude { max_level: 0 phase: TEST }')
)
_NETS = {
    "splits": _conv("a", "x")
    + _conv("b", "a", _LOSS)
    + _conv("c", "a")
    + _layer("Eltwise", "d", "a c c", extra=_LOSS),
    "weighted_and_read": _conv("a", "x", "loss_weight: 0.5") + _conv("b", "a", "loss_weight: 2"),
    "in_place": _conv("a", "x")
    + _layer("ReLU", "r", "a", "a")
    + _conv("b", "a")
    + _layer("TanH", "t", "b", "b")
    + _conv("c", "b", _LOSS),
    "residual_block": _BLOCK + _conv("out", "sum", _LOSS),
    "shared_params": _conv("a", "x", 'param { name: "w" } param { name: "b" }')
    + _conv("b", "a", 'param { name: "w" } ' + _LOSS),
    "frozen": _conv("a", "x", "param { lr_mult: 0 } param { lr_mult: 0 }")
    + _conv("b", "a", "param { lr_mult: 0 } " + _LOSS),
    "propagate_down": _conv("a", "x")
    + _conv("b", "x")
    + _layer("Eltwise", "c", "a b", extra="propagate_down: [true, false] " + _LOSS),
    "force_backward": "force_backward: true "
    + _conv("a", "x", "param { lr_mult: 0 }")
    + _layer("Sigmoid", "b", "a"),
    "no_loss_no_backward": _conv("a", "x"),
    "twin_and_missing_names": _layer("Convolution", "", "x", "a")
    + _layer("Convolution", "c", "a", "b")
    + _layer("Convolution", "c", "b", "d", _LOSS),
    "automatic_top": _conv("a", "x")
    + 'layer { name: "loss" type: "EuclideanLoss" bottom: "a" bottom: "x" }',
    "in_place_after_flatten": _conv("a", "x")
    + _layer("Flatten", "f", "a")
    + _layer("ReLU", "r", "f", "f")
    + _conv("b", "a"),
}


def net_jobs() -> Iterator[Job]:
    for name, text in _NETS.items():
        # Backward adds to parameter diffs, but Caffe's in-place layers spoil a second pass.
        passes = 1 if "in_place" in name or "residual" in name else 2
        yield Job(
            "net rules", f"net/{name}", {"net.prototxt": _INPUT + text}, {"backward_passes": passes}
        )
    for phase, level, stages in (0, 0, []), (1, 0, ["a"]), (1, 3, ["a"]), (0, 1, ["a", "b"]):
        spec = {"phase": phase, "level": level, "stages": stages}
        yield Job(
            "net rules",
            f"net/state_{phase}_{level}_{len(stages)}",
            {"net.prototxt": _INPUT + _RULED},
            spec,
        )


SMALL_NET = (
    'layer { name: "data" type: "Data" top: "x" top: "label" '
    + 'data_param { source: "db" backend: LMDB batch_size: 4 } }\n'
    + _conv("a", "x", "param { decay_mult: 2 } param { lr_mult: 2 decay_mult: 0 }")
    + _layer("TanH", "a_tanh", "a", "a")
    + 'layer { name: "b" type: "Convolution" bottom: "a" top: "b" '
    + 'convolution_param { num_output: 3 kernel_size: 1 bias_term: false } }\n'
    + _layer("BatchNorm", "b_bn", "b", "b")
    + _layer("Scale", "b_scale", "b", "b")
    + _layer("Eltwise", "sum", "a b")
    + _layer("InnerProduct", "scores", "sum")
    + _layer("SoftmaxWithLoss", "loss", "scores label")
    + _layer("Accuracy", "accuracy", "scores label", extra='include { stage: "scored" }')
)  # fmt: skip
RULES = {
    "SGD": "momentum: 0.9",
    "Nesterov": "momentum: 0.8",
    "AdaGrad": "delta: 1e-3",
    "RMSProp": "rms_decay: 0.9 delta: 1e-3",
    "AdaDelta": "momentum: 0.9 delta: 1e-2",
    "Adam": "momentum: 0.9 momentum2: 0.99 delta: 1e-3",
}
POLICIES = {
    "fixed": "",
    "step": "gamma: 0.5 stepsize: 6",
    "multistep": "gamma: 0.5 stepvalue: 4 stepvalue: 4 stepvalue: 15",
    "exp": "gamma: 0.9",
    "inv": "gamma: 0.3 power: 0.75",
    "poly": "power: 2",
    "sigmoid": "gamma: -0.4 stepsize: 10",
}
_EXTRAS = [
    "weight_decay: 0.01",
    'weight_decay: 0.01 regularization_type: "L1"',
    "clip_gradients: 1.5 iter_size: 2 weight_decay: 0.001",
    "iter_size: 3 average_loss: 4 test_interval: 6 test_iter: [2, 1] "
    'test_state {} test_state { stage: "scored" }',
]


def write_small_data(folder: Path) -> None:
    write_datums(folder / "db", "lmdb", pixels(12, (3, 4, 4)), "floats", classes=3)


def solver_job(
    name: str, settings: str, group: str = "solvers", steps: int = 20, **spec: object
) -> Job:
    files = {
        "net.prototxt": SMALL_NET,
        "solver.prototxt": f'net: "net.prototxt" solver_mode: CPU {settings}',
    }
    return Job(
        group, name, files, {"steps": steps, **spec}, make_data=write_small_data, tolerance=1e-3
    )


def solver_settings(rule: str, policy: str) -> str:
    return (
        f'type: "{rule}" {RULES[rule]} base_lr: 0.01 max_iter: 25 '
        + f'lr_policy: "{policy}" {POLICIES[policy]} '
    )


def solver_jobs() -> Iterator[Job]:
    for row, rule in enumerate(RULES):
        for column, policy in enumerate(POLICIES):
            extras = _EXTRAS[(row + column) % len(_EXTRAS)]
            yield solver_job(f"{rule}/{policy}", solver_settings(rule, policy) + extras)
    yield solver_job(
        "SGD/legacy_solver_type",
        'solver_type: NESTEROV momentum: 0.5 base_lr: 0.01 lr_policy: "fixed"',
    )
