"""Inputs, timing, and a way to call several builds of the library from one process."""

import ctypes
import random
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

# (n, k) of the four linear layers of Llama 3 8B, then of 70B.
LAYERS = [
    (6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336),
    (10240, 8192), (8192, 8192), (57344, 8192), (8192, 28672),
]  # fmt: skip

# A model's weights don't stay in the cache between steps, so calls rotate through this many bytes.
WEIGHT_BYTES = 256 << 20


@dataclass
class Inputs:
    a: torch.Tensor
    weights: list[torch.Tensor]
    scale_a: torch.Tensor
    scale_b: torch.Tensor


# Multiplies by one of the weights.
Contender = Callable[[torch.Tensor], torch.Tensor]


def random_matrix(rows: int, columns: int, dtype: torch.dtype) -> torch.Tensor:
    values = torch.randn(rows, columns, device="cuda", dtype=torch.float16)
    return values.mul_(32).clamp_(-127, 127).to(dtype)


def make_inputs(m: int, n: int, k: int, dtype: torch.dtype, per_tensor: bool = False) -> Inputs:
    def scales(*shape: int) -> torch.Tensor:
        return (torch.rand((1, 1) if per_tensor else shape, device="cuda") + 0.5) / 256

    weights = [random_matrix(n, k, dtype).t() for _ in range(max(2, WEIGHT_BYTES // (n * k)))]
    return Inputs(random_matrix(m, k, dtype), weights, scales(m, 1), scales(1, n))


def microseconds(contenders: Mapping[str, Contender], inputs: Inputs, rounds: int = 11) -> dict[str, float]:
    """The median time of one call. Contenders take turns in shuffled order: under load the GPU's clock
    follows its power draw, and so depends on what ran just before."""
    weights = inputs.weights * max(1, 8 // len(inputs.weights))
    graphs = {}
    for name, contender in contenders.items():
        contender(weights[0])
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[name]):
            for weight in weights:
                contender(weight)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, graph in random.sample(list(graphs.items()), len(graphs)):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            graph.replay()  # warms up, and keeps the GPU busy while the timed replay is queued
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times[name].append(1000 * start.elapsed_time(end) / len(weights))
    return {name: statistics.median(values) for name, values in times.items()}


def relative_error(out: torch.Tensor, expected: torch.Tensor) -> float:
    return float((out.float() - expected.float()).norm() / expected.float().norm())


class Span(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_int64))


class Problem(ctypes.Structure):
    """scaled_mm::Problem."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("m", "n", "k")),
        *((name, ctypes.c_int) for name in ("input", "output")),
        *((name, Span) for name in ("a", "b", "out", "scale_a", "scale_b")),
        ("bias", ctypes.c_void_p),
    )


def describe(inputs: Inputs, weight: torch.Tensor, out: torch.Tensor) -> Problem:
    (m, k), n = inputs.a.shape, weight.shape[1]
    matrices = [Span(tensor.data_ptr(), row) for tensor, row in ((inputs.a, k), (weight, k), (out, n))]
    scales = [Span(scale.data_ptr(), scale.numel()) for scale in (inputs.scale_a, inputs.scale_b)]
    return Problem(m, n, k, weight.dtype != torch.int8, out.dtype == torch.bfloat16, *matrices, *scales)


def from_library(path: Path, inputs: Inputs) -> Contender:
    """Calls a build of libscaled_mm.so. Each holds its own CUDA runtime, so any toolkit's will do."""
    run = ctypes.CDLL(str(path.resolve())).scaled_mm_run
    run.restype = ctypes.c_char_p

    def call(weight: torch.Tensor) -> torch.Tensor:
        out = inputs.a.new_empty((len(inputs.a), weight.shape[1]), dtype=torch.bfloat16)
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := run(ctypes.byref(describe(inputs, weight, out)), stream):
            raise RuntimeError(error.decode())
        return out

    return call
