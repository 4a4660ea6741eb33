"""Binaries from real toolkits and real packages, with cuobjdump as the reference."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from artifacts import FATBINS
from support import ROOT, codes, cuarch, cuarch_json, nvcc, run, toolkit, write

CORPUS = Path(os.environ.get("CUARCH_TEST_CORPUS", ROOT / "build/corpus"))
VLLM = "vllm/lib/python3.11/site-packages/vllm"


def corpus(name):
    if not (CORPUS / name).exists():
        pytest.skip(f"not installed: scripts/corpus {CORPUS}")
    return CORPUS / name


def assert_counts_equal_cuobjdump(path):
    listing = run(toolkit("cuobjdump") / "bin/cuobjdump", "-lelf", "-lptx", path).stdout
    expected = Counter(re.findall(r"\.sm_(\d+)[af]?\.(cubin|ptx)$", listing, re.MULTILINE))
    report = cuarch_json("audit", path, "--kernels", "--filter", "none of them")
    found = Counter()
    for target, count in (Counter(report["targets"]) - Counter(report["data_targets"])).items():
        found[re.search(r"\d+", target)[0], "cubin" if target.startswith("sm_") else "ptx"] += count
    assert found == expected
    kernels = run(toolkit("cuobjdump") / "bin/cuobjdump", "-ltext", path).stdout
    assert report["kernel_images"] == kernels.count("SASS text section")


def test_the_samples_count_as_in_cuobjdump():
    for path in FATBINS.glob("*.fatbin"):
        # cuobjdump 13 refuses the first two, and 13.2 is older than `--concat`.
        if not re.search("compute_35|cu120-sm_90a|concat|lto|rdc", path.name):
            assert_counts_equal_cuobjdump(path)


@pytest.mark.parametrize(("version", "default"), [("11.8", "5.2"), ("13.0", "7.5")])
def test_what_nvcc_builds(tmp_path, version, default):
    kernels = "template <int N> __global__ void fill(int* x) { *x = N; }\n"
    kernels += "void launch(int* x) { fill<1><<<1, 1>>>(x); fill<2><<<1, 1>>>(x); }\n"
    write(tmp_path, {"a.cu": kernels, "stray.cu": "int stray() { return 0; }\n"})
    flags = ["-allow-unsupported-compiler", "-Xcompiler", "-fPIC", "-Xfatbin", "-compress-all"]
    run(nvcc(version), *flags, "-c", "a.cu", "-gencode=arch=compute_80,code=[sm_80,compute_80]", cwd=tmp_path)
    run(nvcc(version), *flags, "-c", "stray.cu", cwd=tmp_path)
    run("c++", "-shared", "a.o", "stray.o", "-o", "liba.so", cwd=tmp_path)
    run("ar", "rcs", "liba.a", "a.o", "stray.o", cwd=tmp_path)
    for name in ("liba.so", "liba.a"):
        report = cuarch_json("audit", name, "--gpu", "8.6", "--kernels", "--strict", cwd=tmp_path)
        assert report["gpus"]["8.6"]["loads"] == ["sm_80"]
        assert sorted(k["name"] for k in report["templates"][0]["kernels"]) == [
            "fill<1>(int*)",
            "fill<2>(int*)",
        ]
        assert codes(report) == codes(report, "note") == ["default-target"]
        assert f"default target, {default}, alone" in report["findings"][0]["message"]
    assert_counts_equal_cuobjdump(tmp_path / "liba.so")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        f"{VLLM}/_C.abi3.so",
        f"{VLLM}/_moe_C.abi3.so",
        f"{VLLM}/vllm_flash_attn/_vllm_fa3_C.abi3.so",
        "libtorch/lib/libtorch_cuda.so",
    ],
)
def test_real_libraries_count_as_in_cuobjdump(name):
    assert_counts_equal_cuobjdump(corpus(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vllm", "nccl", "libtorch"])
def test_a_healthy_package_has_no_error_and_reads_as_its_folder_does(name):
    streamed, mapped = (cuarch_json("audit", corpus(path), "--stubs") for path in (f"{name}.conda", name))
    for key in ("targets", "link_inputs", "kernel_images", "stub_images", "gpus", "cuda_libraries"):
        assert streamed[key] == mapped[key]


@pytest.mark.slow
def test_what_vllm_shows():
    notes = cuarch("audit", corpus("vllm.conda")).stderr
    assert "note: `_vllm_fa2_C.abi3.so` reaches 9.0 (H100) and newer only through code that the" in notes
    assert "575.51.03 there (PTX from CUDA 12.9)" in notes
    assert "note: 1 source of `_C.abi3.so` was built for nvcc's default target, 5.2, alone" in notes
    report = cuarch_json("audit", corpus("vllm"), "--gpu", "H100", "--driver", "570", "--stubs", status=1)
    files = {Path(file["path"]).name.split(".")[0]: file for file in report["files"]}
    assert files["_vllm_fa2_C"]["gpus"]["9.0"]["containers"]["driver_too_old"] == 60
    assert files["_vllm_fa3_C"]["gpus"]["9.0"]["status"] == "cubin"
    assert (files["_vllm_fa3_C"]["stub_images"], files["_vllm_fa3_C"]["kernel_images"]) == (4056, 8330)
