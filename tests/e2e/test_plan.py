import shlex

import pytest
from support import ROOT, codes, cuarch, cuarch_json, nvcc, run, write

EXAMPLE = ROOT / "examples/fallback"
MANIFEST = """\
[project]
archs = "8.0"
[options.fp8]
env = "DEMO_FP8"
[kernels.core]
sources = ["src/*.cu"]
exclude = ["*_all.cu"]
[kernels.fp8]
sources = ["src/b.cu"]
archs = "8.9 9.0a"
option = "fp8"
defines = ["FP8=1"]
[variants.cu128]
cuda = 12.8
archs = [8.6, 9.0]
platforms = { x86_64 = {}, aarch64 = { archs = "8.7" } }
"""


@pytest.fixture
def project(tmp_path):
    return write(tmp_path, {"cuarch.toml": MANIFEST, "src/a.cu": "", "src/b.cu": "", "src/c_all.cu": ""})


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_the_warning_names_the_toolkit_and_the_fallback():
    assert cuarch("plan", "-m", EXAMPLE, "--variant", "cu118", "--archs", "9.0").stderr == (
        "\nwarning: `tile_wgmma` is not built for 9.0 (H100): it needs CUDA 12.0, and this toolkit is 11.8\n"
        "  hint: `tile_plain` serves 9.0 instead\n"
        "  code: toolkit-too-old\n"
    )


@pytest.mark.parametrize(
    ("args", "env", "source", "targets"),
    [
        ([], {"CUARCH_ARCHS": " ", "CUDAARCHS": ""}, "project", ["sm_80"]),
        ([], {"CUDAARCHS": "75-real"}, "environment CUDAARCHS", ["sm_75"]),
        (
            [],
            {"CUDAARCHS": "75", "TORCH_CUDA_ARCH_LIST": "8.9"},
            "environment TORCH_CUDA_ARCH_LIST",
            ["sm_89"],
        ),
        ([], {"CUARCH_ARCHS": "9.0", "TORCH_CUDA_ARCH_LIST": "junk"}, "environment CUARCH_ARCHS", ["sm_90"]),
        (["--archs", "7.0"], {"CUARCH_ARCHS": "9.0"}, "--archs", ["sm_70"]),
        (
            ["--platform", "arm64"],
            {"CUARCH_VARIANT": "cu128", "CUARCH_ARCHS": "9.0"},
            "variant cu128",
            ["sm_87"],
        ),
    ],
)
def test_which_list_wins(project, args, env, source, targets):
    plan = cuarch_json("plan", "--cuda", "12.8", *args, cwd=project / "src", env=env)
    assert (plan["request"]["source"], plan["kernels"]["core"]["targets"]) == (source, targets)
    losers = {f"environment {name}" for name, value in env.items() if value.strip() and "ARCH" in name[3:]}
    assert losers - {source} <= set(plan["request"]["overridden"])


def test_the_toolkit_is_the_one_that_a_build_would_use(project):
    def cuda(**env):
        return cuarch_json("plan", cwd=project, env=env)["cuda"]

    path = f"{nvcc('13.0').parent}:/usr/bin:/bin"
    assert cuda(PATH=path) == "13.0"
    assert cuda(PATH=path, CUDA_HOME=nvcc("12.8").parents[1]) == "12.8"
    assert cuda(PATH=path, CUDA_HOME=nvcc("12.8").parents[1], CUDACXX=nvcc("11.8")) == "11.8"


def test_another_nvcc_than_the_variants_is_an_error(project):
    plan = cuarch_json("plan", "--variant", "cu128", "--nvcc", nvcc("11.8"), cwd=project, status=1)
    assert codes(plan, "error") == ["toolkit-mismatch"]


def test_a_host_compiler_that_nvcc_refuses_is_reported(project):
    newer = script(project / "g++", "echo 'g++ (GCC) 12.2.0'")
    args = ["plan", "--nvcc", nvcc("11.8")]
    plan = cuarch_json(*args, cwd=project, env={"CUDAHOSTCXX": newer}, status=1)
    assert codes(plan, "error") == ["host-compiler-too-new"]
    assert "g++-11" in plan["findings"][0]["hint"]
    cuarch(*args, cwd=project, env={"CUDAHOSTCXX": newer, "NVCC_APPEND_FLAGS": "-allow-unsupported-compiler"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo oops >&2; exit 3", "exit status 3: oops"),
        ("echo hello", "is not nvcc"),
        ("sleep 60", "did not answer"),
    ],
)
def test_a_broken_nvcc(project, body, cause):
    assert cause in cuarch("plan", "--nvcc", script(project / "nvcc", body), cwd=project, status=2).stderr


def test_options(project):
    def reason(*args, status=0, **env):
        return cuarch_json("plan", "--variant", "cu128", *args, cwd=project, env=env)["kernels"]["fp8"][
            "reason"
        ]

    assert reason() is None
    assert reason(DEMO_FP8="0") == "disabled"
    assert reason("--option", "fp8=ON", DEMO_FP8="0") is None
    assert (
        "did you mean `fp8`"
        in cuarch("plan", "--cuda", "12.8", "--option", "fp9=on", cwd=project, status=2).stderr
    )


def test_a_source_in_two_groups_gets_both_sets(project):
    sources = cuarch_json("plan", "--cuda", "12.8", "--archs", "9.0", "--sources", cwd=project)["modules"][
        ""
    ]["sources"]
    assert {path[-4:]: source["targets"] for path, source in sources.items()} == {
        "a.cu": ["sm_90"],
        "b.cu": ["sm_90", "sm_90a"],
    }


def test_a_pattern_must_match_only_where_files_are_needed(project):
    (project / "src/b.cu").rename(project / "src/bb.cu")
    cuarch("plan", "--cuda", "12.8", "--archs", "9.0", cwd=project)
    cuarch("plan", "--cuda", "12.8", "--archs", "8.0", "--sources", cwd=project)
    assert cuarch("plan", "--cuda", "12.8", "--archs", "9.0", "--sources", cwd=project, status=2).stderr == (
        "error: `src/b.cu` of the group `fp8` matches no file\n"
        "  --> cuarch.toml:9:12\n"
        '   | sources = ["src/b.cu"]\n'
        "   |            ^\n"
        "  hint: did you mean `src/a.cu`?\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_as_windows_saves_it(project, encoding):
    clean = cuarch_json("plan", "--variant", "cu128", cwd=project)
    (project / "cuarch.toml").write_bytes(MANIFEST.replace("\n", "\r\n").encode(encoding))
    assert cuarch_json("plan", "--variant", "cu128", cwd=project) == clean


def test_the_manifest_can_be_in_pyproject(tmp_path):
    write(
        tmp_path,
        {"pyproject.toml": "[project]\nname = 'pkg'\n[tool.cuarch.kernels.a]", "sub/pyproject.toml": ""},
    )
    plan = cuarch_json("plan", "--cuda", "12.8", "--archs", "9.0", cwd=tmp_path / "sub")
    assert (plan["project"], list(plan["kernels"])) == ("pkg", ["a"])


def test_flags_for_make_compile_the_source(tmp_path):
    def flags(version):
        return cuarch(
            "plan", "-m", EXAMPLE, "--nvcc", nvcc(version), "--group", "tile_wgmma", "--format", "flags"
        ).stdout

    assert flags("11.8") == ""
    assert flags("12.8").startswith("-gencode=arch=compute_90a,code=sm_90a -DHAVE_TILE_WGMMA=1")
    run(
        nvcc("12.8"),
        *shlex.split(flags("12.8")),
        "-c",
        EXAMPLE / "src/tile_wgmma.cu",
        "-o",
        tmp_path / "out.o",
    )


def test_the_header_answers_for_any_gpu_at_compile_time(tmp_path):
    manifest = "[kernels]\n'a-1' = {archs = '9.0a'}\ndefault = {min-arch = '8.0'}\nold = {max-arch = '8.6'}"
    write(tmp_path, {"cuarch.toml": manifest})
    header = cuarch(
        "plan", "--cuda", "11.8", "--archs", "8.0 9.0+PTX", "--format", "header", cwd=tmp_path
    ).stdout
    checks = """#include <string_view>
        #include "cuarch_plan.h"
        using namespace cuarch; using S = std::string_view;
        static_assert(S(serves(Group::a_1, 9, 0).reason) == "toolkit-too-old");
        static_assert(S(serves(Group::default_, 8, 9).target) == "sm_80");
        static_assert(S(serves(Group::default_, 8, 7).reason) == "not-requested");
        static_assert(S(serves(Group::default_, 10, 1).target) == "compute_90");
        static_assert(S(serves(Group::default_, 15, 0).target) == "compute_90");
        static_assert(!serves(Group::default_, 8, 5) && !serves(Group::default_, 0, 0));
        static_assert(S(serves(Group::old, 8, 9).reason) == "no-arch");"""
    write(tmp_path, {"cuarch_plan.h": header, "checks.cpp": checks})
    run("g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "checks.cpp", cwd=tmp_path)
