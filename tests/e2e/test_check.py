"""vLLM's history, replayed on its manifests; the lock file; and real compilations."""

import json
import shutil

import pytest
from support import ROOT, codes, cuarch, cuarch_json, nvcc, write

EXAMPLES = ROOT / "examples"


@pytest.fixture
def vllm(tmp_path):
    return shutil.copytree(EXAMPLES / "vllm/2025-05", tmp_path / "vllm")


def edit(folder, old, new, name="cuarch.toml"):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))


def found(report, code):
    return [finding for finding in report["findings"] if finding["code"] == code]


@pytest.mark.parametrize("lock", sorted(EXAMPLES.rglob("cuarch.lock")), ids=lambda lock: lock.parent.name)
def test_the_examples_match_their_locks_whatever_the_environment(lock):
    report = cuarch_json("check", "-m", lock.parent, env={"TORCH_CUDA_ARCH_LIST": "7.0", "PATH": "/nowhere"})
    assert {build["lock"] for build in report["builds"]} == {"same"}


@pytest.mark.parametrize(("date", "count"), [("2024-10", 8), ("2025-05", 16), ("2026-08", 38)])
def test_every_group_of_vllm_is_there(date, count):
    assert len(cuarch_json("plan", "-m", EXAMPLES / "vllm" / date, "--cuda", "12.9")["kernels"]) == count


def test_blackwell_dropped_from_the_list(vllm):
    edit(vllm, "9.0 10.0+PTX", "9.0+PTX")
    before = (vllm / "cuarch.lock").read_bytes()
    report = cuarch_json("check", cwd=vllm, status=1)
    lost = found(report, "coverage-lost")
    assert {(f["variant"], *f["gpus"], f["line"]) for f in lost} == {("cu128", "10.0", 5)}
    assert all("no longer in the arch list" in f["message"] for f in lost)
    assert all(
        f"`{group}`" in str(lost) for group in ["core", "nvfp4", "scaled_mm_c3x_sm100", "grouped_mm_c3x"]
    )
    assert "does not have 10.0" in found(report, "required-gpu-missing")[0]["message"]

    assert set(codes(cuarch_json("lock", cwd=vllm, status=1))) == {"coverage-lost"}
    assert (vllm / "cuarch.lock").read_bytes() == before
    cuarch("lock", "--allow-loss", cwd=vllm)
    assert codes(cuarch_json("check", cwd=vllm, status=1), "error") == ["required-gpu-missing"]


def test_a_default_of_12_6_with_blackwell_wanted(vllm):
    edit(vllm, 'default-variant = "cu128"', 'default-variant = "cu126"')
    (finding,) = found(cuarch_json("check", cwd=vllm, status=1), "default-variant-too-old")
    assert finding["message"].endswith("can't build 10.0 (B200) of `project.archs`: that takes CUDA 12.8")
    assert finding["hint"] == 'set `default-variant = "cu128"`'


def test_a_fallback_that_stops_short_of_a_new_gpu(vllm):
    (vllm / "cuarch.lock").unlink()
    edit(vllm, "7.5 8.0 8.9+PTX", "7.5 8.0 8.9")
    report = cuarch_json("check", cwd=vllm)
    (gap,) = found(report, "coverage-gap")
    assert (gap["variant"], gap["gpus"], gap["severity"]) == ("cu118", ["9.0"], "warning")
    assert "it needs CUDA 12.0" in gap["message"]
    assert "it is written for 7.5 8.0 8.9" in gap["message"]
    assert "lock-missing" in codes(report, "note")
    cuarch("check", "--strict", cwd=vllm, status=1)

    allow = (
        '[check]\nallow = [{ code = "coverage-gap", group = "scaled_mm_c3x_sm90", gpu = "H100" }]\n[variants]'
    )
    edit(vllm, "[variants]", allow)
    assert not found(cuarch_json("check", cwd=vllm), "coverage-gap")
    edit(vllm, 'gpu = "H100"', 'gpu = "B200"')
    assert {"coverage-gap", "unused-allow"} <= set(codes(cuarch_json("check", cwd=vllm)))


def test_ptx_alone_names_its_driver(vllm):
    (finding,) = [f for f in found(cuarch_json("check", cwd=vllm), "ptx-only") if f["variant"] == "cu128"]
    assert (
        "10.0 (B200) only through PTX in `marlin` and `marlin_moe`: that PTX takes driver 570.26"
        in finding["message"]
    )


def test_a_gain_is_stale_and_locks_without_a_flag(vllm):
    edit(vllm, "10.0+PTX", "10.0+PTX 12.0")
    report = cuarch_json("check", cwd=vllm, status=1)
    assert set(codes(report, "error")) == {"lock-stale"}
    assert "gains 12.0 (RTX 5090) in `core`" in found(report, "lock-stale")[-1]["message"]
    assert cuarch_json("lock", cwd=vllm)["written"]
    assert not cuarch_json("lock", cwd=vllm)["written"]
    cuarch("check", cwd=vllm)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10.0+PTX", "10.0", "loses future GPUs in `core`"),
        (
            '[kernels.machete]\narchs = "9.0a"',
            '[kernels.hatchet]\narchs = "8.9"',
            "in `machete`: the manifest no longer has that group",
        ),
        ('cuda = ">=12.2"', 'cuda = ">=12.8"', "it needs CUDA 12.8, and this toolkit is 12.6"),
        ("cu118 = {", "# cu118 = {", "no longer in the manifest"),
    ],
)
def test_other_losses(vllm, old, new, cause):
    edit(vllm, old, new)
    assert cause in str(found(cuarch_json("check", cwd=vllm, status=1), "coverage-lost"))


def test_a_primary_that_takes_over_is_no_loss(vllm):
    edit(vllm, '"10.0a 10.1a 12.0a"', '"7.5 10.0a"')
    cuarch("lock", cwd=vllm)


def test_newer_facts_are_named_as_the_cause(tmp_path):
    manifest = (
        "[project]\nfacts = 'facts.json'\narchs = '9.0 10.0f'\n[kernels.a]\n[variants.v]\ncuda = '13.3'"
    )
    write(tmp_path, {"cuarch.toml": manifest, "facts.json": "{}"})
    cuarch("lock", cwd=tmp_path)
    write(tmp_path, {"facts.json": json.dumps({"toolkits": {"13.3": {"adds": "10.7"}}})})
    (stale,) = found(cuarch_json("check", cwd=tmp_path, status=1), "lock-stale")
    assert "10.3 10.7`; the manifest is unchanged, and the cause is newer facts" in stale["message"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 2", "version = 3", "upgrade cuarch"),
        ("version = 2", "<<<<<<< HEAD\nversion = 2", "merge conflict marks"),
        ("sm_90a", "sm_9x", "is damaged"),
    ],
)
def test_a_bad_lock_is_left_alone(vllm, old, new, cause):
    edit(vllm, old, new, "cuarch.lock")
    before = (vllm / "cuarch.lock").read_bytes()
    for command in (["check"], ["lock", "--allow-loss"]):
        assert cause in cuarch(*command, cwd=vllm, status=2).stderr
    assert (vllm / "cuarch.lock").read_bytes() == before


def test_findings_reach_the_pull_request_at_their_line(vllm):
    edit(vllm, "9.0 10.0+PTX", "9.0+PTX")
    github = cuarch(
        "check", cwd=vllm, status=1, env={"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": vllm.parent}
    )
    assert "\n::error file=vllm/cuarch.toml,line=5,title=coverage-lost::" in github.stdout
    markdown = cuarch("check", "--format", "markdown", cwd=vllm, status=1).stdout
    assert "- **error** `coverage-lost`" in markdown
    assert "(`cuarch.toml:5`)" in markdown


@pytest.fixture
def fallback(tmp_path):
    folder = shutil.copytree(
        EXAMPLES / "fallback", tmp_path / "fallback", ignore=shutil.ignore_patterns("build")
    )
    (folder / "cuarch.lock").unlink()
    edit(folder, 'cuda = "12.6"', 'cuda = "12.3"')  # a toolkit that nobody installed
    return folder


def compile_check(folder, flag, status):
    nvccs = [f"--nvcc={nvcc(version)}" for version in ("11.8", "12.8", "13.0")]
    report = cuarch_json("check", flag, *nvccs, cwd=folder, status=status)
    return report, {build["variant"]: build["compile"]["status"] for build in report["builds"]}


def test_real_toolkits_compile_a_probe_and_a_missing_one_is_not_passed(fallback):
    edit(
        fallback,
        'archs = "10.0f 12.0f"',
        'archs = "10.0f"\nwhen = [{ cuda = ">=13.0", flags = "--no-such-flag" }]',
    )
    report, statuses = compile_check(fallback, "--compile", 1)
    assert statuses == {"cu118": "passed", "cu126": "not-checked", "cu128": "passed", "cu130": "failed"}
    assert "--no-such-flag" in found(report, "compile-failed")[0]["message"]
    assert "no nvcc 12.3" in found(report, "not-checked")[0]["message"]


def test_wgmma_in_a_group_planned_for_plain_9_0(fallback):
    edit(fallback, 'archs = "9.0a"', 'archs = "9.0"')
    edit(fallback, 'archs = "7.5 8.0 8.6 8.9 9.0+PTX"', 'archs = "9.0+PTX"')
    report, statuses = compile_check(fallback, "--compile=sources", 1)
    assert statuses == {"cu118": "passed", "cu126": "not-checked", "cu128": "failed", "cu130": "failed"}
    failure = found(report, "compile-failed")[0]
    assert "tile_wgmma.cu" in failure["message"]
    assert "wgmma" in failure["message"].split("(sm_90)")[1]
    assert "9.0a" in failure["hint"]


def test_a_toolkit_that_fails_to_install(tmp_path):
    write(
        tmp_path,
        {
            "cuarch.toml": "[project]\narchs = '9.0'\n[kernels.a]\n[variants.v]\ncuda = '12.3'",
            "micromamba": '#!/bin/sh\nwhile [ "$1" != --prefix ]; do shift; done\n'
            'mkdir -p "$2/bin"\necho "no space left" >&2\nexit 1\n',
        },
    )
    (tmp_path / "micromamba").chmod(0o755)
    env = {"MAMBA_EXE": tmp_path / "micromamba", "CUARCH_CACHE_DIR": tmp_path / "cache"}
    done = cuarch("check", "--compile", "--install", cwd=tmp_path, env=env, status=2)
    assert "cannot install CUDA 12.3: micromamba failed with exit status 1: no space left" in done.stderr
    assert not list((tmp_path / "cache/toolkits").iterdir())
