"""A quantised matrix product, with the scaling fused in."""

from __future__ import annotations

from pathlib import Path

import torch

from ._build import TORCH_VERSION

__all__ = ["scaled_mm"]

# PyTorch's C++ interface changes with each minor release, and the loader would only name a missing symbol.
if torch.__version__.split(".")[:2] != TORCH_VERSION.split(".")[:2]:
    raise ImportError(
        f"scaled_mm was built for PyTorch {TORCH_VERSION}, and this is {torch.__version__}: "
        "install that release, or build the wheel again"
    )

torch.ops.load_library(str(Path(__file__).with_name("_C.so")))


def scaled_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
) -> torch.Tensor:
    """Returns scale_a * scale_b * (a @ b) + bias.

    a: [m, k], row-major, int8 or float8_e4m3fn. k is a multiple of 16.
    b: [k, n], column-major (`weight.t()`), of the same type. n is a multiple of 8.
    scale_a, scale_b: float32. One value, or one for each row of a and each column of b.
    bias: [n], of `out_dtype`, which is float16 or bfloat16.
    """
    return torch.ops.scaled_mm.scaled_mm(a, b, scale_a, scale_b, bias, out_dtype)


@torch.library.register_fake("scaled_mm::scaled_mm")
def _result_shape(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None,
    out_dtype: torch.dtype,
) -> torch.Tensor:
    """Lets torch.compile trace through the operator."""
    return a.new_empty((a.shape[0], b.shape[1]), dtype=out_dtype)
