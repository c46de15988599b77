"""Random residual nets, each with a twin written without some of its branches."""

from random import Random

from tests.helpers import GAUSSIAN, add, conv, in_place, layer, normed, source, squares

BRANCHES = [
    "basic",
    "preact",
    "relu_last",
    "tanh_last",
    "inception",
    "excited",
    "shared",
    "aux_inside",
    "aux_at_end",
    "two",
]
SHORTCUTS = ["identity", "projection", "pooled"]


def _branch(kind, name, x):
    """The layers that only feed the join, those that stay regardless, and the blobs to sum."""
    first, last = f"{name}_a", f"{name}_b"
    head = normed(first, x) + in_place("ReLU", first)
    if kind == "preact":
        return (
            layer("BatchNorm", [x], [f"{name}_n"]) + conv(first, f"{name}_n") + conv(last, first),
            "",
            [last],
        )
    if kind == "inception":
        side = conv(f"{name}_side", x, 2) + layer(
            "Concat", [first, f"{name}_side"], [f"{name}_cat"]
        )
        return head + side + conv(last, f"{name}_cat"), "", [last]
    if kind == "excited":
        gate = layer(
            "Pooling",
            [last],
            [f"{name}_mean"],
            pooling_param={"pool": "AVE", "global_pooling": True},
        )
        gate += layer(
            "InnerProduct",
            [f"{name}_mean"],
            [f"{name}_fc"],
            inner_product_param={"num_output": 3, "weight_filler": GAUSSIAN},
        )
        gate += in_place("Sigmoid", f"{name}_fc") + layer(
            "Scale", [last, f"{name}_fc"], [f"{name}_se"], scale_param={"axis": 0}
        )
        return head + conv(last, first) + gate, "", [f"{name}_se"]
    if kind == "shared":
        return head + conv(last, first, param=[{"name": "w"}, {"name": "b"}]), "", [last]
    if kind == "aux_inside":
        return conv(last, first), head + squares(first, f"{name}_aux"), [last]
    if kind == "aux_at_end":
        return "", head + conv(last, first) + squares(last, f"{name}_aux"), [last]
    if kind == "two":
        return (
            head + conv(last, first) + conv(f"{name}_c", x) + conv(f"{name}_d", f"{name}_c"),
            "",
            [last, f"{name}_d"],
        )
    ending = {"relu_last": in_place("ReLU", last), "tanh_last": in_place("TanH", last)}.get(
        kind, ""
    )
    return head + normed(last, first) + ending, "", [last]


def residual_net(seed, deleted=(), factors=None, branches=BRANCHES, count=4):
    """`factors` has a number for each block, to multiply its branches' coefficients by."""
    random = Random(seed)
    text = (
        source("x", 4, 3, 8, 8)
        + conv("stem", "x", param=[{"name": "w"}, {"name": "b"}])
        + in_place("ReLU", "stem")
    )
    x = "stem"
    for index in range(count):
        name, shortcut = f"block{index}", x
        own, kept, ends = _branch(random.choice(branches), name, x)
        kind = random.choice(SHORTCUTS)
        if kind != "identity":
            shortcut = f"{name}_short"
            pooling = layer(
                "Pooling",
                [x],
                [shortcut],
                pooling_param={"pool": "AVE", "kernel_size": 3, "pad": 1},
            )
            text += (
                pooling
                if kind == "pooled"
                else conv(shortcut, x, settings={"kernel_size": 1, "pad": 0})
            )
        own_coeff, branch_coeff = random.choice([(1, 1), (1, 1), (1, 0.2), (0.5, -1)])
        terms = [(shortcut, own_coeff)] + [
            (end, branch_coeff * (factors[index] if factors else 1)) for end in ends
        ]
        random.shuffle(terms)
        if index in deleted:
            text += kept + layer("Power", [shortcut], [name], power_param={"scale": own_coeff})
        else:
            text += (
                kept
                + own
                + add(name, *(blob for blob, _ in terms), coeff=[coeff for _, coeff in terms])
            )
        text += in_place("ReLU", name) * random.randint(0, 1)
        x = name
    return text + squares(x)
