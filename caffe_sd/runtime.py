"""The settings a net is built with, and the process-wide defaults that pycaffe's calls change."""

import os
import secrets
from dataclasses import dataclass, field

import torch

from caffe_sd.errors import require
from caffe_sd.files import StrPath
from caffe_sd.seeds import derive_seed


@dataclass(frozen=True)
class Context:
    """Where a net runs, in what precision, with what randomness, and where its data is."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    precision: str = "fp32"
    seed: int = 0
    data_root: StrPath | None = None
    # In a parallel run, rank r of n takes batches and random draws r, r + n, r + 2n, ...
    rank: int = 0
    ranks: int = 1

    def __post_init__(self) -> None:
        require(
            self.precision in ("fp32", "bf16"),
            f'unknown precision "{self.precision}"; use fp32 or bf16',
        )


def gpu_device(index: int) -> torch.device:
    count = torch.cuda.device_count()
    require(count, f"GPU {index} was asked for, but torch {torch.__version__} finds no CUDA GPU")
    require(0 <= index < count, f"GPU {index} was asked for, but the GPUs are 0 to {count - 1}")
    return torch.device("cuda", index)


def memory_size(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@dataclass
class _Defaults:
    use_gpu: bool = False
    # torchrun gives each process of a machine its own LOCAL_RANK.
    gpu: int = field(default_factory=lambda: int(os.environ.get("LOCAL_RANK", 0)))
    seed: int = field(default_factory=lambda: secrets.randbits(63))
    seeds_taken: int = 0


_defaults = _Defaults()


def set_mode_cpu() -> None:
    """Nets and solvers made from now on run on the CPU. This is the default."""
    _defaults.use_gpu = False


def set_mode_gpu() -> None:
    """Nets and solvers made from now on run on the GPU that `set_device` chose."""
    gpu_device(_defaults.gpu)
    _defaults.use_gpu = True


def set_device(index: int) -> None:
    """Chooses the GPU for `set_mode_gpu`."""
    gpu_device(index)
    _defaults.gpu = index


def set_random_seed(seed: int) -> None:
    """Fixes the fillers, augmentation, Dropout and dropped blocks of nets made from now on."""
    _defaults.seed, _defaults.seeds_taken = int(seed), 0


def default_context(precision: str = "fp32", data_root: StrPath | None = None) -> Context:
    """The current mode, with the next seed of the process's sequence."""
    _defaults.seeds_taken += 1
    device = gpu_device(_defaults.gpu) if _defaults.use_gpu else torch.device("cpu")
    seed = derive_seed(_defaults.seed, _defaults.seeds_taken)
    return Context(device, precision, seed, data_root)
