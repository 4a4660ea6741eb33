"""examples/scaled_mm on this machine's first GPU: what the audit predicts is what the GPU does.

Any GPU from 7.5 on will do. A build whose toolkit is not installed is skipped.
"""

import ctypes
import functools
import os
import shutil
import sys
from collections import Counter
from typing import NamedTuple

import pytest
from scaled_mm_support import RECIPES, VARIANTS, build, library, operator_tests, program, wheel
from support import codes, cuarch_json, run


class Machine(NamedTuple):
    gpu: str
    driver: str  # the CUDA version that it supports


def probe():
    """Asks the driver itself, so that the test takes nothing from the program that it judges."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    major, minor, version = (ctypes.c_int() for _ in range(3))
    if cuda.cuInit(0) or cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
        return None
    cuda.cuDriverGetVersion(ctypes.byref(version))
    return Machine(f"{major.value}.{minor.value}", f"{version.value // 1000}.{version.value % 1000 // 10}")


MACHINE = probe()
SAME_GPU = {
    name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER") if name in os.environ
}
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(MACHINE is None, reason="no GPU")]
on_hopper = pytest.mark.skipif(MACHINE is None or MACHINE.gpu != "9.0", reason="needs a Hopper GPU")

# The test program's words for running one group, whatever the plan says. Each group is one container.
GROUPS = {
    "scaled_mm_c3x": ("int8", "c3x"),
    "scaled_mm_c2x": ("int8", "c2x"),
    "scaled_mm_c2x_fp8": ("fp8", "c2x"),
}
FAILURES = {
    "cudaErrorNoKernelImageForDevice": "none",
    "cudaErrorUnsupportedPtxVersion": "driver_too_old",
    "cudaErrorLaunchFailure": "stub",
    "is not built": None,
}


def compare(name, *words, env=None, status=0):
    done = program(name, "compare", *words, env=SAME_GPU | (env or {}), status=None)
    if "cudaErrorInsufficientDriver" in done.stdout:
        pytest.skip(f"the driver is too old for the runtime of CUDA {RECIPES[name].cuda}")
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def observe(name, group):
    """What the GPU does with a group, in the audit's words. None if the build lacks it."""
    words = (*GROUPS[group], "--small")
    done = compare(name, *words, status=None)
    if done.returncode != 0:
        causes = [cause for text, cause in FAILURES.items() if text in done.stderr]
        assert causes, done.stdout + done.stderr
        return causes[0]
    no_jit = {"CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    return "cubin" if compare(name, *words, env=no_jit, status=None).returncode == 0 else "ptx"


@functools.cache
def observed(name):
    return {group: outcome for group in GROUPS if (outcome := observe(name, group))}


def audit(name, *options, status=None):
    machine = ("--gpu", MACHINE.gpu, "--driver", MACHINE.driver)
    return cuarch_json("audit", library(name), *machine, "--stubs", *options, status=status)


@pytest.mark.parametrize("name", RECIPES)
def test_the_gpu_does_what_the_audit_predicts(name):
    outcomes = list(observed(name).values())
    predicted = audit(name)
    # A stub is a cubin that loads, and is told apart by its finding.
    containers = Counter("cubin" if outcome == "stub" else outcome for outcome in outcomes)
    assert +Counter(predicted["gpus"][MACHINE.gpu]["containers"]) == containers
    stubs_here = [
        f for f in predicted["findings"] if f["code"] == "stub-kernel" and MACHINE.gpu in f["message"]
    ]
    assert bool(stubs_here) == ("stub" in outcomes)
    audit(name, "--strict", status=0 if set(outcomes) <= {"cubin", "ptx"} else 1)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("input_type", ["int8", "fp8"])
def test_a_variant_matches_the_reference_or_says_why_it_has_no_kernel(name, input_type):
    served = program(name, "choose", input_type, MACHINE.gpu, status=None)
    done = compare(name, input_type, status=77 if served.returncode else 0)
    if served.returncode:
        assert done.stdout == served.stderr.replace("error:", "skipped:")
    else:
        assert done.stdout == served.stdout + "57 products match\n"


@on_hopper
@pytest.mark.parametrize("name", VARIANTS)
def test_hopper_gets_c3x_from_cuda_12_on(name):
    expected = "scaled_mm_c2x as sm_90" if name == "cu118" else "scaled_mm_c3x as sm_90a"
    assert compare(name, "int8", "--small").stdout.startswith(f"9.0: {expected}\n")
    assert observed(name)[expected.split()[0]] == "cubin"


@on_hopper
@pytest.mark.parametrize(
    ("name", "outcome", "code"),
    [
        ("no-hopper", "none", "no-kernel-image"),
        ("new-ptx", "driver_too_old", "ptx-too-new"),
        ("plain-sm90", "stub", "stub-kernel"),
    ],
)
def test_a_wrong_build_fails_for_the_reason_that_the_audit_gives(name, outcome, code):
    driver, toolkit = (tuple(map(int, text.split("."))) for text in (MACHINE.driver, RECIPES[name].cuda))
    if name == "new-ptx" and driver >= toolkit:
        pytest.skip(f"this driver reads the PTX of CUDA {RECIPES[name].cuda}")
    assert set(observed(name).values()) == {outcome}
    assert code in codes(audit(name, "--strict", status=1), "error")


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is not on PATH")
@pytest.mark.parametrize("name", ["cu118", "cu128", "cu130"])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_a_variant_is_clean_under_the_sanitizer(name, tool):
    inputs = [
        each for each in ("int8", "fp8") if compare(name, each, "--small", status=None).returncode != 77
    ]
    assert inputs
    for each in inputs:
        command = (build(name) / "scaled_mm_test", "compare", each, "--small")
        done = run("compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *command, env=SAME_GPU)
        assert "products match" in done.stdout
        assert "SUMMARY: 0 " in done.stdout


def test_the_operator_matches_pytorch(tmp_path):
    torch = pytest.importorskip("torch")
    pytest.importorskip("scikit_build_core")
    variant = next((name for name, cuda in VARIANTS.items() if cuda == torch.version.cuda), None)
    if variant is None:
        pytest.skip(f"no variant for PyTorch {torch.__version__}")
    wheel(variant, sys.executable, tmp_path)
    assert "Ran 6 tests" in operator_tests(sys.executable, tmp_path, "OnGpu", SAME_GPU)
