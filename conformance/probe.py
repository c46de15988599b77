"""Runs a job through pycaffe's interface and returns arrays by name.

The same code drives both sides, so it keeps to the Python 3.6 of real Caffe. There, run
`python probe.py FOLDER...`: it reads each folder's job.json and writes its result.npz.
"""

import json
import os
import sys
import traceback
import zlib
from typing import Any, Dict  # noqa: UP035

import numpy as np

Results = Dict[str, Any]  # noqa: UP006


def random_for(job: Results, name: str) -> Any:
    return np.random.RandomState((zlib.crc32(name.encode()) + job.get("seed", 0)) % 2**32)


def values(kind: Any, shape: Any, random: Any) -> Any:
    """`kind` is a number of classes, or names a distribution."""
    if isinstance(kind, int):
        return random.randint(kind, size=shape)
    if kind == "positive":
        return random.uniform(0.2, 1, shape)
    if kind == "tied":
        return random.randint(-1, 2, shape)
    return random.standard_normal(shape) * {"normal": 1, "wide": 60}[kind]


def seed_parameters(net: Any, job: Results) -> None:
    """Values that keep a deep net's activations near 1."""
    for index, layer in enumerate(net.layers):
        name = net._layer_names[index]
        for position, blob in enumerate(layer.blobs):
            random, shape = random_for(job, f"{index}/{position}"), blob.data.shape
            if layer.type == "Parameter":
                blob.data[...] = values(job["inputs"].get(name, "normal"), shape, random)
            elif layer.type == "BatchNorm":
                blob.data[...] = random.uniform(1.5, 2.5, shape) - 2 * (position == 0)
            elif len(shape) > 1 and layer.type not in ("Scale", "Bias"):
                bound = (3 * shape[0] / blob.data.size) ** 0.5
                tile = random.uniform(-bound, bound, min(blob.data.size, 100_003))
                blob.data[...] = np.resize(tile.astype(np.float32), shape)
            else:
                is_gain = layer.type == "Scale" and position == 0
                blob.data[...] = random.uniform(-0.2, 0.2, shape) + 0.8 * is_gain


def sampled(array: Any, limit: int = 2048) -> Any:
    """A copy, or for a large array an even sample of it."""
    if array.size <= limit:
        return np.array(array)
    return array.reshape(-1)[np.linspace(0, array.size - 1, limit).astype(int)]


def parameters(net: Any, field: str) -> Results:
    return {
        f"param {field} {net._layer_names[index]} {index}/{position}": sampled(getattr(blob, field))
        for index, layer in enumerate(net.layers)
        for position, blob in enumerate(layer.blobs)
    }


def structure(net: Any) -> Any:
    layers = [[name, net.layers[at].type] for at, name in enumerate(net._layer_names)]
    blobs = [[name, list(blob.shape)] for name, blob in net.blobs.items()]
    return np.array(json.dumps([layers, blobs, list(net.inputs), list(net.outputs)]))


def run_net(caffe: Any, job: Results) -> Results:
    net = caffe.Net(
        "net.prototxt", job.get("phase", 0), stages=job.get("stages"), level=job.get("level", 0)
    )
    results = {"structure": structure(net)}
    if "weights" in job:
        (net.load_hdf5 if job["weights"].endswith(".h5") else net.copy_from)(job["weights"])
    elif not job.get("keep_fillers"):
        seed_parameters(net, job)
    if "memory" in job:
        data = values("normal", job["memory"], random_for(job, "memory")).astype(np.float32)
        labels = np.arange(len(data), dtype=np.float32)
        net.set_input_arrays(data, labels)
    for turn in range(job.get("passes", 1)):
        for name in net.inputs:
            blob = net.blobs[name]
            blob.reshape(
                *[min(size, job.get("batch", size)) for size in list(blob.shape)[:1]]
                + list(blob.shape)[1:]
            )
            kind = job["inputs"].get(name, "normal")
            blob.data[...] = values(kind, blob.data.shape, random_for(job, f"{name}/{turn}"))
        net.forward()
        results.update({f"data {name} #{turn}": sampled(b.data) for name, b in net.blobs.items()})
    if job.get("backward", True):
        for name in net.outputs:
            diff = net.blobs[name].diff
            diff[...] = values("normal", diff.shape, random_for(job, "diff " + name))
        for _ in range(job.get("backward_passes", 1)):
            net.backward()
        results.update({"diff " + name: sampled(blob.diff) for name, blob in net.blobs.items()})
        results.update(parameters(net, "diff"))
        results.update(parameters(net, "data"))
    return results


def run_solver(caffe: Any, job: Results) -> Results:
    solver = caffe.get_solver("solver.prototxt")
    seed_parameters(solver.net, job)
    if "restore" in job:
        solver.restore(job["restore"])
    before = parameters(solver.net, "data")
    outputs = []
    for _ in range(job["steps"]):
        solver.step(1)
        blobs, weights = solver.net.blobs, solver.net.blob_loss_weights
        outputs.append([blobs[name].data.sum() for name in solver.net.outputs if weights[name]])
    results = {"losses": np.array(outputs), "iter": np.array(solver.iter)}
    for name, after in parameters(solver.net, "data").items():
        results[name.replace("data", "change", 1)] = after - before[name]
    for number, net in enumerate(solver.test_nets):
        results.update(
            {f"test {number} {name}": sampled(net.blobs[name].data) for name in net.outputs}
        )
    if job.get("snapshot"):
        solver.snapshot()
    return results


def run(caffe: Any, folder: str) -> Results:
    home = os.getcwd()
    os.chdir(folder)
    sys.path.insert(0, os.getcwd())
    try:
        with open("job.json") as file:
            job = json.load(file)
        return (run_solver if "steps" in job else run_net)(caffe, job)
    finally:
        sys.path.pop(0)
        os.chdir(home)


def main() -> None:
    import caffe

    for folder in sys.argv[1:]:
        # A failed check aborts real Caffe, so each job has a process of its own.
        if not os.fork():
            with open(os.path.join(folder, "caffe.log"), "w") as log:
                os.dup2(log.fileno(), 2)
            try:
                results = run(caffe, folder)
                np.savez(os.path.join(folder, "result.npz"), list(results), *results.values())
            except Exception:
                traceback.print_exc()
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main()
