"""Tests the installed wheel: python test/test_operator.py. Those that need a GPU skip without one."""

import itertools
import unittest

import torch
from scaled_mm import scaled_mm

FP8 = torch.float8_e4m3fn


def arguments(m, n, k, dtype=torch.int8, out_dtype=torch.bfloat16, device="cuda"):
    def matrix(rows):
        return (torch.randn(rows, k, device=device) * 40).clamp(-128, 127).to(dtype)

    def scales(*shape):
        return (torch.rand(shape, device=device) + 0.5) / 40 / k**0.25

    return {
        "a": matrix(m),
        "b": matrix(n).t(),
        "scale_a": scales(m, 1),
        "scale_b": scales(1, n),
        "bias": torch.randn(n, device=device, dtype=out_dtype),
        "out_dtype": out_dtype,
    }


def reference(a, b, scale_a, scale_b, bias, out_dtype):
    product = scale_a.reshape(-1, 1) * scale_b.reshape(1, -1) * (a.double() @ b.double())
    return product if bias is None else product + bias


class WithoutGpu(unittest.TestCase):
    def test_each_refusal_names_its_cause(self):
        good = arguments(8, 24, 32, device="cpu")
        for change, error, message in [
            ({"a": good["a"].float()}, TypeError, "both be int8 or both float8_e4m3fn, not Float and Char"),
            ({"b": good["b"].to(FP8)}, TypeError, "not Char and Float8_e4m3fn"),
            ({"out_dtype": torch.float32}, TypeError, "out_dtype must be float16 or bfloat16, not Float"),
            ({"b": good["b"].t()}, ValueError, "a must be [m, k] and b [k, n], not [8, 32] and [24, 32]"),
            ({"a": good["a"][None]}, ValueError, "not [1, 8, 32] and [32, 24]"),
            ({"a": good["a"].t().contiguous().t()}, ValueError, "a must be row-major"),
            ({"b": good["b"].contiguous()}, ValueError, "b must be column-major: pass weight.t()"),
            ({"scale_a": good["scale_a"].half()}, TypeError, "scale_a must be float32, not Half"),
            ({"scale_a": good["scale_a"].t()}, ValueError, "[m] or [m, 1]; its shape is [1, 8]"),
            ({"bias": good["bias"].half()}, TypeError, "the output's type, BFloat16, not Half"),
            ({"bias": good["bias"][:8]}, ValueError, "bias must be a contiguous [24]; its shape is [8]"),
            ({}, ValueError, "all tensors must be on one GPU, and one is on cpu"),
        ]:
            with self.subTest(message), self.assertRaises(error) as raised:
                scaled_mm(**(good | change))
            self.assertIn(message, str(raised.exception))

    def test_tracing_knows_the_result(self):
        out = scaled_mm(**arguments(8, 24, 32, out_dtype=torch.float16, device="meta"))
        self.assertEqual((out.shape, out.dtype), ((8, 24), torch.float16))


@unittest.skipUnless(torch.cuda.is_available(), "no GPU")
class OnGpu(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def check(self, out, given):
        expected = reference(**given)
        self.assertEqual((out.shape, out.dtype), (expected.shape, given["out_dtype"]))
        # Tensor cores add fp8 products with fewer bits than fp32 has.
        allowed = 0.01 if given["a"].dtype == FP8 else torch.finfo(out.dtype).eps / 2
        self.assertLess(float((out - expected).norm() / expected.norm()), allowed)

    def check_shapes(self, dtype):
        shapes = [(1, 4096, 4096), (7, 264, 80), (333, 1000, 1040), (256, 4096, 14336), (4096, 6144, 4096)]
        for shape, out_dtype in itertools.product(shapes, (torch.float16, torch.bfloat16)):
            given = arguments(*shape, dtype, out_dtype)
            whole = {"scale_a": given["scale_a"][0, 0], "scale_b": given["scale_b"][0, :1], "bias": None}
            for each in (given, given | whole):
                with self.subTest(shape=shape, out_dtype=out_dtype, per_tensor=each is not given):
                    self.check(scaled_mm(**each), each)

    def test_int8(self):
        self.check_shapes(torch.int8)

    def test_fp8(self):
        try:
            scaled_mm(**arguments(1, 8, 16, FP8))
        except RuntimeError as error:
            if "this build has no fp8 kernel" not in str(error):
                raise
            self.skipTest(str(error))
        self.check_shapes(FP8)

    def test_views_and_empty_batches(self):
        given = arguments(40, 64, 256)
        given |= {"a": given["a"][:, 32:128], "b": given["b"][16:112], "scale_a": given["scale_a"].flatten()}
        self.check(scaled_mm(**given), given)
        self.assertEqual(scaled_mm(**arguments(0, 64, 256)).shape, (0, 64))

    def test_the_library_refuses_through_the_operator(self):
        with self.assertRaisesRegex(ValueError, "k is 24, and must be a multiple of 16"):
            scaled_mm(**arguments(8, 8, 24))
        given = arguments(8, 8, 32)
        with self.assertRaisesRegex(ValueError, "a must start at a multiple of 16 bytes"):
            scaled_mm(**given | {"a": given["a"][:, 1:17], "b": given["b"][:16]})

    def test_a_cuda_graph_replays_it(self):
        given = arguments(16, 512, 256)
        scaled_mm(**given)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = scaled_mm(**given)
        given["scale_a"].mul_(3)
        graph.replay()
        self.check(out, given)

    def test_it_compiles_as_one_graph(self):
        given = arguments(16, 512, 256)
        torch.library.opcheck(torch.ops.scaled_mm.scaled_mm.default, tuple(given.values()))
        self.check(torch.compile(scaled_mm, fullgraph=True)(**given), given)


if __name__ == "__main__":
    unittest.main()
