"""`cuarch run -- pytest`: each test is a step."""

import functools
import shlex
import sys
import xml.etree.ElementTree as xml

import pytest
from run_support import answers, compile_cuda, gencode, link, messages, tried
from support import codes, write
from torch_support import RELEASES, torch_python

EXTENSION = """
__global__ void general(int* out) { *out = 1; }
__global__ void forgotten(int* out) { *out = 2; }
extern "C" int capability() {
  int major;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  return major;
}
extern "C" int compute(int kilobytes) {
  int* out;
  int result;
  cudaMalloc(&out, 4);
  cudaFuncSetAttribute(general, cudaFuncAttributeMaxDynamicSharedMemorySize, kilobytes << 10);
  general<<<1, 1, kilobytes << 10>>>(out);
  cudaMemcpy(&result, out, 4, cudaMemcpyDeviceToHost);
  return result;
}
"""
LIBRARY = """\
import ctypes
extension = ctypes.CDLL({path!r})
compute, capability = extension.compute, extension.capability

def needs_ampere():
    assert capability() >= 8, "needs Ampere"
"""
HEAD = "import ctypes, os, subprocess, sys, unittest, pytest\nfrom mylib import *\n"

# Each test's docstring has its outcomes on a T4 and an H100.
SUITE = '''
def test_compares():
    """ok ok"""
    assert compute(1) == 1

def test_fault_after_a_comparison():
    """refused ok"""
    assert compute(1) == 1
    compute(100)

@pytest.mark.skipif(capability() < 9, reason="needs Hopper")
def test_needs_hopper():
    """skipped refused"""
    compute(300)

def test_the_librarys_assert_stays():
    """fails ok"""
    compute(1)
    assert compute(2) == 1
    needs_ampere()

def test_an_assert_before_any_value_stays():
    """fails ok"""
    assert capability() >= 9

def test_broken_everywhere():
    """not-checked not-checked"""
    raise KeyError("nothing to do with the GPU")

def test_crashes():
    """fails ok"""
    if capability() < 8:
        ctypes.string_at(0)

def test_child():
    """refused ok"""
    subprocess.run([sys.executable, "-c", "import mylib; mylib.compute(100)"], check=True)

class TestOld(unittest.TestCase):
    def test_style(self):
        """ok ok"""
        self.assertEqual(compute(1), 1)
'''


@functools.cache
def extension():
    return link("12.8", "libmy.so", compile_cuda("12.8", EXTENSION, *gencode("sm_75", "sm_90")))


def project(folder, **tests):
    files = {f"{name}.py": HEAD + text for name, text in tests.items()}
    return write(folder, {"mylib.py": LIBRARY.format(path=str(extension())), **files})


def under_pytest(folder, *flags, more=(), status=0, gpus="T4,H100"):
    return tried(folder, "--gpu", gpus, *flags, "--", sys.executable, "-m", "pytest", *more, status=status)


def outcomes(result):
    runs = [each["steps"] for each in result["runs"]]
    return {name.split("::")[-1]: " ".join(steps.get(name, "-") for steps in runs) for name in runs[0]}


def docstrings(source):
    lines = [line.strip() for line in source.splitlines()]
    return {
        line[4:].partition("(")[0]: lines[index + 1].strip('"')
        for index, line in enumerate(lines)
        if line.startswith("def test_")
    }


@pytest.mark.parametrize("more", [["-x"], ["-n", "2"]])
def test_each_test_has_its_outcome(tmp_path, more):
    result = under_pytest(project(tmp_path, test_all=SUITE), more=more, status=1)
    assert outcomes(result) == docstrings(SUITE)
    assert answers(result) == {"7.5": "no", "9.0": "no"}
    assert result["runs"][1]["libraries"] == [
        {"path": str(extension()), "launched": 1, "not_launched": ["forgotten"]}
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mylib.py", "test_all.py"]
    suites = xml.parse(result["out"] / "junit.xml").getroot()
    assert [(suite.get("failures"), suite.get("skipped")) for suite in suites] == [("5", "2"), ("1", "1")]


def test_the_error_of_a_unittest_case_is_told(tmp_path):
    source = "class TestOld(unittest.TestCase):\n    def test_it(self):\n        needs_ampere()\n"
    result = under_pytest(project(tmp_path, test_old=source), status=1)
    assert "AssertionError: needs Ampere" in result["findings"][0]["message"]


MANY = """
@pytest.mark.parametrize("size", range(100, 140))
def test_large(size):
    compute(size)

@pytest.mark.parametrize("size", range(10))
def test_small(size):
    compute(size)
"""


def test_one_cause_is_one_finding_whose_command_repeats_it(tmp_path):
    result = under_pytest(project(tmp_path, test_many=MANY), status=1)
    [finding] = result["findings"]
    assert "That stops 40 tests" in finding["message"] and (finding["file"], finding["line"]) == (
        "test_many.py",
        6,
    )
    words = shlex.split(finding["hint"].split("`")[-2])
    assert list(tried(tmp_path, *words[2:], status=1)["runs"][0]["steps"].values()) == ["refused"]

    write(
        tmp_path,
        {"cuarch.toml": '[project]\n[check]\nallow = [{ code = "launch-refused", test = "*_large" }]\n'},
    )
    allowed = under_pytest(tmp_path, "--sample", "1", gpus="T4")
    assert codes(allowed) == [] and answers(allowed) == {"7.5": "no"}
    assert xml.parse(allowed["out"] / "junit.xml").find("testsuite").get("failures") == "0"
    assert "accepts what stops 1 test" in (allowed["out"] / "report.md").read_text()


def test_a_sample_is_the_same_everywhere_and_shards_split_it(tmp_path):
    def chosen(*flags, gpus="H100"):
        runs = under_pytest(tmp_path, "--sample", "4", *flags, gpus=gpus)["runs"]
        assert all(each["steps"].keys() == runs[0]["steps"].keys() for each in runs)
        return sorted(runs[0]["steps"])

    project(tmp_path, test_many=MANY)
    sample = chosen(gpus="H100,H200")
    assert len(sample) == 8 and sample != chosen("--seed", "1")
    assert sorted(chosen("--shard", "1/2") + chosen("--shard", "2/2")) == sample


def test_an_endless_loop_costs_only_its_test(tmp_path):
    suite = "def test_waits():\n    while compute(1) == 0:\n        pass\ndef test_next():\n    compute(1)\n"
    result = under_pytest(project(tmp_path, test_loop=suite), "--timeout", "2", gpus="T4")
    assert outcomes(result) == {"test_waits": "not-checked", "test_next": "ok"}
    assert "did not finish in time" in messages(result)


def test_an_import_is_a_step(tmp_path):
    fine = "def test_fine():\n    compute(1)\n"
    project(
        tmp_path, test_a="needs_ampere()\n" + fine, test_b="capability() < 8 and os._exit(1)\n", test_c=fine
    )
    result = under_pytest(tmp_path, gpus="T4", status=1)
    assert outcomes(result) == {"test_a.py": "fails", "test_b.py": "fails", "test_fine": "ok"}
    assert "AssertionError: needs Ampere" in messages(result)


def test_tests_that_show_nothing_are_no_pass(tmp_path):
    project(tmp_path, test_none="compute(1)\n@pytest.mark.skip\ndef test_off():\n    pass\n")
    assert "every test is skipped" in messages(under_pytest(tmp_path, gpus="T4", status=2))


def test_a_lost_plugin_is_named(tmp_path):
    project(tmp_path, test_one="def test_one():\n    assert compute(1) == 1\n")
    result = tried(
        tmp_path, "--gpu", "T4", "--", "env", "PYTHONPATH=.", sys.executable, "-m", "pytest", status=2
    )
    assert "Add to PYTHONPATH" in messages(result)


VALUES = '''
import torch

def test_compares():
    """ok ok"""
    x = torch.randn(512, 512, device="cuda")
    torch.testing.assert_close(x @ x, x)
    assert torch.allclose(x @ x, x) and not torch.equal(x, x + 1) and (x @ x - x).abs().max() < 1e-3

def test_small_results_are_true():
    """ok ok"""
    numbers = torch.arange(10, device="cuda") % 3
    found = (len(numbers.nonzero()), numbers.unique().tolist(), int(numbers.sum()), int(numbers.topk(1)[0]))
    if found != (6, [0, 1, 2], 9, 2):
        raise ValueError(found)

def test_a_small_mask_of_a_large_tensor():
    """ok ok"""
    rows, mask = torch.empty(100, 4096, device="cuda"), torch.arange(100, device="cuda") < 7
    rows[mask] = torch.empty(7, 4096, device="cuda")
    torch.full((100,), 1e30, device="cuda")
    if rows[mask].shape[0] != 7 or (rows > 0).nonzero().shape[0] > rows.numel():
        raise ValueError

def test_branches_to_a_fault():
    """refused ok"""
    if torch.ones(4, device="cuda").sum() > 3:
        compute(100)

def test_compiles():
    """ok ok"""
    torch.compile(lambda x: x.sin() + 1, fullgraph=True)(torch.ones(8, device="cuda"))
'''


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_pytorchs_comparisons_pass_and_its_small_results_are_true(tmp_path, release):
    project(tmp_path, test_values=VALUES)
    result = tried(tmp_path, "--gpu", "T4,H100", "--", torch_python(release), "-m", "pytest", status=1)
    assert outcomes(result) == docstrings(VALUES)
    assert any(kernel["name"].startswith("triton_") for kernel in result["runs"][1]["kernels"])
