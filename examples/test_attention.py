"""Calls of PyTorch and xformers that depend on the GPU, for `cuarch run`."""

import pytest
import torch
from xformers.ops import memory_efficient_attention


def attend(dtype, head_size):
    query = torch.empty(4, 128, 8, head_size, dtype=dtype, device="cuda", requires_grad=True)
    output = memory_efficient_attention(query, query, query)
    output.sum().backward()
    assert output.shape == query.shape


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_attention(dtype):
    attend(getattr(torch, dtype), 64)


def test_large_heads():
    attend(torch.float16, 256)


def test_fp8_product():
    matrix = torch.empty(64, 64, dtype=torch.float8_e4m3fn, device="cuda")
    scale = torch.ones(1, device="cuda")
    product = torch._scaled_mm(matrix, matrix.t(), scale, scale, out_dtype=torch.float16)
    assert product.shape == matrix.shape
