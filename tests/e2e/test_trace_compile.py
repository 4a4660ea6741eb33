"""`trace --compile` and `check --compile`, with real toolkits, and against real builds."""

import random
import re
import shlex

import pytest
from release_support import commit
from support import TOOLKITS, codes, cuarch, cuarch_json, nvcc, run, toolkit, write
from trace_support import gencode, only, trace, verdicts

REDUX = 'asm volatile("redux.sync.add.s32 %0, %1, 0xffffffff;" : "=r"(*p) : "r"(p[1]));'


def kernel(body="*p = 1;", name="k"):
    return f"__global__ void {name}(int* p) {{\n{body}\n}}\n"


def makefile(sources):
    """One library, from {source: flags}."""
    lines = [
        f"{'nvcc' if name.endswith('.cu') else 'g++'} -c {name} {flags}" for name, flags in sources.items()
    ]
    return {"Makefile": "all:\n\t" + "\n\t".join(lines) + "\n\tg++ -shared -o libk.so *.o -lm\n"}


@pytest.fixture
def compiled(tmp_path):
    toolkit("12.8")
    variables = {"CUARCH_TOOLKITS": TOOLKITS, "CUARCH_CACHE_DIR": tmp_path / "cache"}

    def compile_project(files, *flags, **options):
        flags = flags if any(flag.startswith("--compile") for flag in flags) else ("--compile", *flags)
        return trace(write(tmp_path / "p", files), *flags, env=variables, **options)

    compile_project.variables = variables
    return compile_project


def states(report, build=0):
    entry = report["builds"][build]
    return {name: source["compiled"] for name, source in (entry["sources"] | entry["host_sources"]).items()}


def failed_targets(report):
    return {target for error in report["builds"][0]["compile_errors"] for target in error["targets"]}


def test_one_error_is_one_finding_with_its_toolkits_and_targets(compiled):
    toolkit("11.8")
    flags = gencode("sm_75", "sm_80")
    files = {
        "one.cuh": "__device__ inline int one() {\n  return __reduce_add_sync(~0u, 1);\n}\n",
        "a.cu": '#include "one.cuh"',
        "b.cu": '#include "one.cuh"',
    }
    report = compiled(files | makefile({"a.cu": flags, "b.cu": flags}), cuda="11.8,12.8", status=1)
    finding = only(report, "compile-failed")
    assert finding["message"].startswith(
        "`a.cu` and `b.cu` do not compile with CUDA 11.8 and 12.8 for sm_75\n"
    )
    assert 'one.cuh(2): error: identifier "__reduce_add_sync" is undefined' in finding["message"]
    assert verdicts(report) == {"7.5": "unknown", "8.0": "unknown"}


def test_a_name_that_one_toolkit_lacks(compiled):
    toolkit("13.0")
    source = "#include <cuda_runtime.h>\nint rate(cudaDeviceProp& gpu) { return gpu.clockRate; }"
    files = {"k.cu": "", "host.cpp": source} | makefile(
        {"k.cu": "-arch=sm_80", "host.cpp": "-I$$CUDA_HOME/include"}
    )
    report = compiled(files, cuda="12.8,13.0", status=1)
    assert [states(report, build)["host.cpp"] for build in (0, 1)] == ["ok", "failed"]


# Each is valid for some targets only, or needs the optimiser, or looks as if it did.
PIECES = [
    REDUX,
    "*p = __reduce_add_sync(~0u, *p);",
    "*p = __dp4a(p[0], p[1], p[2]);",
    "atomicAdd(reinterpret_cast<float2*>(p), make_float2(1, 2));",
    'asm volatile("fence.proxy.async;");',
    'asm volatile("wgmma.fence.sync.aligned;");',
    "*p = __shfl(*p, 1);",
    "__shared__ int tile[13000]; tile[*p] = 1; __syncthreads(); *p = tile[p[1]];",
    "__shared__ int tile[12000]; tile[*p] = 1; __syncthreads(); *p = tile[p[1]];",
    "*p = 0; if (*p) { " + REDUX + " }",
    'for (int i = 0; i < 1; ++i) asm volatile("add.s32 %0, %0, %1;" : "+r"(*p) : "n"(sizeof i));',
    "extern __device__ int elsewhere(); *p = elsewhere();",
    'static_assert(sizeof(int) == 8, "");',
    "*p = 2;",
]
CONDITIONS = [
    "1",
    "__CUDA_ARCH__ >= 800",
    "__CUDA_ARCH__ >= 900",
    "__CUDA_ARCH__ == 860",
    "defined(__CUDA_ARCH_FEAT_SM90_ALL)",
]


@pytest.mark.parametrize("version", ["11.8", "12.8"])
def test_the_answer_is_that_of_real_builds(compiled, tmp_path, version):
    rng = random.Random(version)
    choices = ["sm_60", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"] + ["sm_90a", "sm_120"] * (
        version != "11.8"
    )
    files, wanted = {}, {}
    for index, piece in enumerate(rng.sample(PIECES, 7)):
        files[f"k{index}.cu"] = kernel(
            f"#if {rng.choice(['1', *CONDITIONS])}\n#ifdef __CUDA_ARCH__\n{piece}\n#endif\n#endif"
        )
        wanted[f"k{index}.cu"] = rng.sample(choices, 3)
    flags = {name: "-w " + gencode(*own) for name, own in wanted.items()}
    report = compiled(files | makefile(flags), cuda=version, status=None)
    ours = {
        (error["source"], target)
        for error in report["builds"][0]["compile_errors"]
        for target in error["targets"]
    }
    real = {
        (name, target)
        for name, own in wanted.items()
        for target in own
        if run(
            nvcc(version), "-cubin", name, *shlex.split(gencode(target)), cwd=tmp_path / "p", status=None
        ).returncode
    }
    assert real and ours == real


def test_targets_that_see_one_program_share_a_front_end_and_results_are_cached(compiled, tmp_path):
    top = tmp_path / "toolkit"
    run("cp", "-rs", toolkit("11.8"), top)
    for name in ("bin/nvcc", "nvvm/bin/cicc"):
        (top / name).unlink()
    run("cp", nvcc("11.8"), top / "bin/nvcc")
    write(
        top,
        {
            "nvvm/bin/cicc": f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\n'
            f'exec {toolkit("11.8")}/nvvm/bin/cicc "$@"\n'
        },
    )
    (top / "nvvm/bin/cicc").chmod(0o755)
    files = {"k.cu": kernel(f"#if __CUDA_ARCH__ >= 860\n{REDUX}\n#endif")} | makefile(
        {"k.cu": gencode("sm_70", "sm_75", "sm_80", "sm_86", "sm_90")}
    )
    for _ in range(2):
        assert states(compiled(files, "--nvcc", str(top), cuda="11.8")) == {"k.cu": "ok"}
        assert sorted(re.findall(r"-arch (\w+)", (tmp_path / "calls").read_text())) == [
            "compute_70",
            "compute_86",
        ]


def test_a_new_header_that_hides_another_is_not_served_from_the_cache(compiled):
    files = {"k.cu": "#include <size.h>", "b/size.h": ""} | makefile({"k.cu": "-arch=sm_80 -Ia -Ib"})
    compiled(files)
    assert states(compiled({"a/size.h": "wrong"}, status=1)) == {"k.cu": "failed"}


def test_only_what_changed_is_compiled_and_an_old_error_is_called_old(compiled, tmp_path):
    files = {"a.cu": '#include "one.h"\n' + kernel(), "one.h": "", "b.cu": "", "c.cu": "", "old.cu": "wrong;"}
    commit(
        write(
            tmp_path / "p", files | makefile(dict.fromkeys(["a.cu", "b.cu", "c.cu", "old.cu"], "-arch=sm_75"))
        )
    )
    assert set(states(compiled({"README": ""}, "--since", "HEAD")).values()) == {"skipped"}
    flags = {
        "a.cu": "-arch=sm_75",
        "b.cu": "-arch=sm_75 -DNEW",
        "c.cu": "-arch=sm_75",
        "old.cu": "-arch=sm_75",
    }
    report = compiled(
        {"one.h": kernel(REDUX, "one"), "old.cu": "\nwrong;"} | makefile(flags), "--since", "HEAD", status=1
    )
    assert states(report) == {"a.cu": "failed", "b.cu": "ok", "c.cu": "skipped", "old.cu": "failed"}
    assert {error["source"]: error["old"] for error in report["builds"][0]["compile_errors"]} == {
        "a.cu": False,
        "old.cu": True,
    }
    assert states(compiled({}, "--compile=c.*", "--since", "HEAD"))["c.cu"] == "ok"


ENTRY = (
    'void hopper_gemm();\nextern "C" double cbrt(double);\n'
    "double gemm(double x) { hopper_gemm(); return cbrt(x); }"
)
HOPPER = "#define DEFINE(gpu) void gpu##_gemm() {}\nDEFINE(hopper)"


def test_a_symbol_whose_source_was_left_out(compiled, tmp_path):
    files = {"k.cu": "", "entry.cpp": ENTRY, "hopper.cpp": HOPPER}
    whole = {"k.cu": "-arch=sm_80", "entry.cpp": "", "hopper.cpp": ""}
    commit(write(tmp_path / "p", files | makefile(whole)))
    assert compiled({}, "--compile=entry.cpp")["findings"] == []
    del whole["hopper.cpp"]
    for flags in [("--compile=entry.cpp",), ("--since", "HEAD")]:
        message = only(compiled(makefile(whole), *flags, status=1), "missing-symbol")["message"]
        assert "`libk.so` needs `hopper_gemm` for `entry.cpp`" in message


def test_a_call_that_the_optimiser_drops_needs_no_symbol(compiled):
    source = "void absent();\nstatic bool has() { return false; }\nvoid f() { if (has()) absent(); }"
    assert compiled({"k.cu": source} | makefile({"k.cu": "-arch=sm_80 -O2"}))["findings"] == []


def test_generated_files_are_there_even_if_the_build_cleans_up(compiled):
    command = """set -e; mkdir made; echo '#define GOOD 1' >made/config.h
        for value in GOOD BAD; do
          printf '#include "config.h"\\nint x = %s;' $value >made/k.cu
          nvcc -arch=sm_80 -c made/k.cu -o $value.o
        done
        g++ -shared GOOD.o BAD.o; rm -r made"""
    assert (
        '"BAD" is undefined'
        in only(compiled({"README": ""}, command=command, status=1), "compile-failed")["message"]
    )


def test_cmake_is_built_and_its_trials_get_the_real_answer(compiled):
    lists = """cmake_minimum_required(VERSION 3.25)
project(p LANGUAGES CXX CUDA)
include(CheckSourceCompiles)
check_source_compiles(CUDA "__global__ void k() { no_such(); } int main() {}" has_it)
add_custom_command(OUTPUT made.h COMMAND touch made.h)
add_library(k SHARED k.cu made.h $<$<BOOL:${has_it}>:wrong.cu>)
target_include_directories(k PRIVATE ${CMAKE_BINARY_DIR})
target_precompile_headers(k PRIVATE <cstdio>)
"""
    report = compiled(
        {"CMakeLists.txt": lists, "k.cu": '#include "made.h"', "wrong.cu": ""}, "--archs", "8.0"
    )
    assert states(report) == {"k.cu": "ok"} and report["findings"] == []


def test_what_is_missing_by_design_is_not_checked_and_nothing_is_no_pass(compiled):
    files = {"a.cu": "#include <nvshmem.h>", "b.cu": ""} | makefile(
        {"a.cu": "-arch=sm_80", "b.cu": "-arch=sm_80"}
    )
    report = compiled(files)
    assert states(report) == {"a.cu": "skipped", "b.cu": "ok"}
    assert "lacks `nvshmem.h`" in only(report, "not-checked")["message"]
    assert codes(compiled({}, "--compile=a.cu", status=1), "error") == ["not-checked"]


def test_a_build_finds_the_headers_that_a_bare_nvcc_lacks(compiled):
    lines = "all:\n\ttest -f $$CUDA_HOME/include/nvToolsExt.h\n\tnvcc -arch=sm_80 -c a.cu b.cu\n"
    report = compiled({"a.cu": "#include <nvToolsExt.h>", "b.cu": "", "Makefile": lines})
    assert states(report) == {"a.cu": "skipped", "b.cu": "ok"}
    assert "lacks `nvToolsExt.h`" in only(report, "not-checked")["message"]


def test_a_toolkit_that_conda_forge_lacks_is_named(compiled, tmp_path):
    project = write(tmp_path / "p", {"k.cu": ""} | makefile({"k.cu": ""}))
    mamba = write(tmp_path, {"mamba": "#!/bin/sh\necho '{\"solver_problems\": []}'; exit 1\n"}) / "mamba"
    mamba.chmod(0o755)
    variables = compiled.variables | {"MAMBA_EXE": mamba}
    done = cuarch("trace", project, "--cuda", "12.5", "--compile", "--install", env=variables, status=2)
    assert "conda-forge has no cuda-nvcc-impl=12.5" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cuda", "12.3", "--compile"], "`--install`"),
        (["--cuda", "11.4", "--compile", "--install"], "`cuda-toolkit-11-4`"),
        (["--cuda", "12.8", "--compile=other.cu"], "matches no source"),
    ],
)
def test_it_is_refused_without_a_toolkit_or_a_source(compiled, tmp_path, flags, words):
    project = write(tmp_path / "p", {"k.cu": ""} | makefile({"k.cu": ""}))
    assert words in cuarch("trace", *flags, cwd=project, env=compiled.variables, status=2).stderr


def test_check_compiles_a_traced_project_and_never_passes_on_nothing(compiled, tmp_path):
    manifest = '[project]\narchs = "7.5"\n[build]\ncommand = "make"\n[variants.main]\ncuda = "{}"'
    project = write(
        tmp_path / "p",
        {"k.cu": kernel(REDUX), "cuarch.toml": manifest.format("12.8")}
        | makefile({"k.cu": "$$CUARCH_GENCODE"}),
    )
    report = cuarch_json("check", "--compile", cwd=project, env=compiled.variables, status=1)
    assert "redux" in only(report, "compile-failed")["message"]
    assert report["builds"][0]["compile"]["status"] == "failed"
    write(project, {"cuarch.toml": manifest.format("12.3")})
    assert codes(
        cuarch_json("check", "--compile", cwd=project, env=compiled.variables, status=1), "error"
    ) == ["not-checked"]


@pytest.mark.slow
def test_install_needs_nothing_but_python(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for name in ["sh", "env", "make", "python3"]:
        (tools / name).symlink_to(run("sh", "-c", f"command -v {name}").stdout.strip())
    source = "#include <cublas_v2.h>\n#include <cub/cub.cuh>\n" + kernel("*p = cub::Sum()(p[0], p[1]);")
    project = write(tmp_path / "p", {"k.cu": source} | makefile({"k.cu": "-arch=sm_80"}))
    report = trace(
        project,
        "--compile",
        "--install",
        cuda="12.9,13.1",
        env={"PATH": tools, "CUARCH_CACHE_DIR": tmp_path / "cache"},
        status=1,
    )
    assert [states(report, build) for build in (0, 1)] == [{"k.cu": "ok"}, {"k.cu": "failed"}]
