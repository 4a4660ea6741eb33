"""examples/fallback, built with real toolkits, and compared with its plan by cuobjdump."""

import re

import pytest
from cmake_support import build, configure, targets_in
from support import ROOT, cuarch_json, nvcc, run

EXAMPLE = ROOT / "examples/fallback"


@pytest.mark.parametrize("version", ["11.8", "12.8", "13.0"])
def test_each_object_holds_exactly_its_plan(version, tmp_path):
    configure(EXAMPLE, tmp_path, version=version)
    build(tmp_path)
    plan = cuarch_json("plan", "-m", EXAMPLE, "--cuda", version)["kernels"]
    objects = {path.name.split(".")[0]: targets_in(path) for path in tmp_path.glob("**/src/*.cu.o")}
    assert objects == {name: set(group["targets"]) for name, group in plan.items() if group["targets"]}

    on_hopper = run(tmp_path / "fallback", "9.0").stdout
    assert ("`tile_wgmma` serves 9.0 (H100) with sm_90a" in on_hopper) == (version != "11.8")
    assert ("it needs CUDA 12.0, and this toolkit is 11.8" in on_hopper) == (version == "11.8")
    run(tmp_path / "fallback", "7.0", status=1)


@pytest.mark.parametrize("arch", ["90a", "100"])
def test_the_flags_that_vllm_used_do_fail_on_11_8(arch, tmp_path):
    flag = f"-gencode=arch=compute_{arch},code=sm_{arch}"
    done = run(nvcc("11.8"), flag, "-c", EXAMPLE / "src/tile_plain.cu", "-o", tmp_path / "out.o", status=1)
    assert re.search(f"Unsupported gpu architecture 'compute_{arch}'", done.stderr)


def test_the_same_request_builds_through_cuarch(tmp_path):
    configure(EXAMPLE, tmp_path, "-DCMAKE_CUDA_ARCHITECTURES=80-real;90a-real;100", version="11.8")
    build(tmp_path)
    assert targets_in(next(tmp_path.glob("**/tile_plain.cu.o"))) == {"sm_80", "sm_90", "compute_90"}


@pytest.mark.gpu
def test_the_kernels_are_right_on_this_gpu(tmp_path):
    if run("cuarch", "archs", "native", status=None).returncode != 0:
        pytest.skip("no GPU is visible")
    configure(EXAMPLE, tmp_path, version="12.8")
    build(tmp_path)
    assert "the results are right" in run(tmp_path / "fallback").stdout
