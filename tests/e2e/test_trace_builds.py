"""`cuarch trace` on each kind of build, and what it reports."""

import json
import shutil
import sys

import pytest
from release_support import commit
from support import ROOT, clean_env, codes, cuarch, nvcc, write
from trace_support import gencode, only, scripted, targets, trace, verdicts

sys.path.insert(0, str(ROOT / "python"))
import cuarch as python_api

HANDWRITTEN = ROOT / "examples/handwritten"
CMAKE = "cmake_minimum_required(VERSION 3.25)\nproject(p LANGUAGES CXX CUDA)\n"


@pytest.mark.parametrize(
    "command", ["cmake -B build -G Ninja", "cmake -B build -G 'Unix Makefiles' && cmake --build build"]
)
def test_the_fallback_bug_shows_on_the_old_toolkit_alone(command):
    report = trace(HANDWRITTEN, "--archs", "8.0 9.0", cuda="11.8,12.8", command=command, status=1)
    (finding,) = report["findings"]
    assert finding["code"] == "toolkit-too-old"
    assert finding["message"] == "CUDA 11.8 refuses sm_90a, which `src/gemm.cu` gets"
    assert finding["hint"] == "sm_90a needs CUDA 12.0. Your list has no 9.0a, so the build added it"
    assert report["builds"][0]["sources"]["src/gemm.cu"]["rejected"] == ["sm_90a"]
    assert verdicts(report, 0) == {"8.0": "unknown", "9.0": "unknown"}
    assert verdicts(report, 1) == {"8.0": "yes", "9.0": "yes"}
    assert targets(report, 1) == {
        "src/gemm.cu": "sm_80",
        "src/gemm_hopper.cu": "sm_90a",
        "src/norm.cu": "sm_80 sm_90",
    }


MAKEFILE = """\
NVCC ?= /usr/local/cuda/bin/nvcc
PROBE = echo 'int main() {}' >probe.cu; $(NVCC) -arch=sm_100 -c probe.cu 2>/dev/null
FLAGS := $(CUARCH_GENCODE) $(shell $(PROBE) && echo -arch=sm_100)
libops.so: a.o made.o host.o link.o
\t$(CXX) -shared -o $@ $^ -lcudart -lno_such_library
\tar rcs libops.a $^ && strip $@
link.o: a.o made.o
\t$(NVCC) -dlink $^ -o $@
%.o: %.cu
\t$(NVCC) -MM $< -o $*.d
\t$(NVCC) -dc $(FLAGS) $< -o $@
made.cu: generator
\t./generator >$@
generator: generator.o
\t$(CXX) -o $@ $^
-include *.d
"""


def test_make_with_a_trial_a_generator_and_device_linking(tmp_path):
    generator = '#include <cstdio>\nint main() { puts("__global__ void made() {}"); }\n'
    write(
        tmp_path,
        {"Makefile": MAKEFILE, "a.cu": "", "host.cpp": "#include <no_such.h>", "generator.cpp": generator},
    )
    report = trace(tmp_path, "--archs", "8.0", cuda="11.8,12.8")
    assert report["findings"] == []
    assert targets(report, 0) == {"a.cu": "sm_80", "made.cu": "sm_80"}
    assert set(targets(report, 1).values()) == {"sm_80 sm_100 compute_100"}
    made = report["builds"][0]["sources"]["made.cu"]
    assert (made["generated"], made["binaries"]) == (True, ["ops"])


def test_a_refusal_on_a_generated_source_is_no_trial(tmp_path):
    script = """set -e
        echo '__global__ void probe() {}' >probe.cu
        if nvcc -c probe.cu -arch=sm_120; then echo >wrong.cu; nvcc -c wrong.cu; fi
        rm probe.cu
        for name in one two; do
            echo '__global__ void k() {}' >$name.cu; nvcc -c $name.cu -arch=sm_100
        done"""
    report = trace(tmp_path, cuda="11.8", command=script, status=1)
    assert set(targets(report)) == {"one.cu", "two.cu"}
    assert (
        only(report, "toolkit-too-old")["message"]
        == "CUDA 11.8 refuses sm_100, which `one.cu` and `two.cu` get"
    )


def test_meson(tmp_path):
    if not shutil.which("meson"):
        pytest.skip("not installed: meson")
    build = """project('p', 'cpp', 'cuda')
flags = meson.get_compiler('cuda').version().version_compare('>=12.8') ? ['-arch=sm_100'] : ['-arch=sm_70']
shared_library('ops', 'k.cu', cuda_args: flags, dependencies: dependency('cuda', modules: ['cublas']))
"""
    report = trace(write(tmp_path, {"meson.build": build, "k.cu": ""}), cuda="11.8,13.0")
    assert report["findings"] == []
    assert [targets(report, build) for build in (0, 1)] == [
        {"k.cu": "sm_70 compute_70"},
        {"k.cu": "sm_100 compute_100"},
    ]


def test_pip_wheel_with_scikit_build_core(tmp_path):
    pyproject = """[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "p"
version = "1"
"""
    lists = """add_library(core MODULE k.cu host.cpp ${CMAKE_BINARY_DIR}/made.cu)
file(WRITE ${CMAKE_BINARY_DIR}/made.cu "")
set_target_properties(core PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/lib)
install(TARGETS core DESTINATION p)
"""
    write(
        tmp_path,
        {"pyproject.toml": pyproject, "CMakeLists.txt": CMAKE + lists, "k.cu": "", "host.cpp": "#error"},
    )
    report = trace(tmp_path, "--archs", "A100, H100", "--offline")
    assert "pip wheel" in report["builds"][0]["command"]
    assert targets(report) == {"build/made.cu": "sm_80 sm_90", "k.cu": "sm_80 sm_90"}
    assert report["builds"][0]["sources"]["k.cu"]["binaries"] == ["_core"]


def test_any_build_that_leaves_compile_commands(tmp_path):
    def database(flags):
        return json.dumps([{"directory": ".", "file": "k.cu", "arguments": ["nvcc", "-c", "k.cu", flags]}])

    write(
        tmp_path,
        {"k.cu": "", "new.json": database("-arch=sm_80"), "old/compile_commands.json": database("-G")},
    )
    report = trace(
        tmp_path, command="cp new.json compile_commands.json", env={"NVCC_APPEND_FLAGS": gencode("sm_90")}
    )
    assert targets(report) == {"k.cu": "sm_80 compute_80 sm_90"}


def dependency_project(folder, origin):
    lists = f"""include(FetchContent)
FetchContent_Declare(extra GIT_REPOSITORY {origin} GIT_TAG main CONFIGURE_COMMAND "" BUILD_COMMAND "")
FetchContent_MakeAvailable(extra)
add_library(own SHARED own.cu ${{extra_SOURCE_DIR}}/taken.cu)
target_link_libraries(own PRIVATE extra::extra)
"""
    return write(folder, {"CMakeLists.txt": CMAKE + lists, "own.cu": ""})


def test_a_download_is_made_once_for_all_toolkits(tmp_path):
    lists = "add_library(extra sub.cu)\nadd_library(extra::extra ALIAS extra)\n"
    origin = commit(write(tmp_path / "origin", {"CMakeLists.txt": lists, "sub.cu": "", "taken.cu": ""}))
    project = dependency_project(tmp_path / "project", origin.as_uri())
    report = trace(
        project,
        "--archs",
        "8.0",
        "--write",
        tmp_path,
        cuda="11.8,12.8",
        env={"GIT_TRACE": tmp_path / "git.log"},
    )
    for build in (0, 1):
        assert set(targets(report, build)) == {
            "own.cu",
            "build/_deps/extra-src/sub.cu",
            "build/_deps/extra-src/taken.cu",
        }
    assert (tmp_path / "git.log").read_text().count("built-in: git clone") == 1


def test_offline_says_what_it_hid(tmp_path):
    dependency_project(tmp_path, "https://example.invalid/extra.git")
    report = trace(
        tmp_path, "--archs", "8.0", "--offline", command="cmake -B b && cmake --build b --target own extra"
    )
    assert targets(report) == {"own.cu": "sm_80"}
    assert report["builds"][0]["hidden"] == ["extra"]
    assert list(report["builds"][0]["hidden_sources"]) == ["b/_deps/extra-src/taken.cu"]
    assert "`extra` was not downloaded" in only(report, "not-checked")["message"]


@pytest.mark.parametrize(
    ("cuda", "flags", "code", "message", "hint"),
    [
        ("13.0", gencode("sm_70"), "toolkit-too-new", "refuses sm_70", "sm_70 needs CUDA 12.9 or older"),
        ("11.8", "-std=c++20", "toolkit-too-old", "refuses `-std=c++20`", "needs CUDA 12.0"),
        (
            "12.4",
            "-forward-unknown-to-host-compiler -compress-mode size",
            "toolkit-too-old",
            "-compress-mode",
            "12.6",
        ),
        ("13.0", gencode("sm_100", "sm_100f"), "toolkit-too-old", "sm_100 beside sm_100f", "No toolkit"),
        ("12.8", "-fPIC", "toolkit-too-old", "`-fPIC`", "-Xcompiler"),
    ],
)
def test_every_refusal_is_named_with_its_cause(tmp_path, cuda, flags, code, message, hint):
    scripted(
        tmp_path, {"a.cu": f"-arch=sm_80 {flags}", "b.cu": "-arch=sm_80", "c.cu": f"-arch=sm_80 {flags}"}
    )
    finding = only(trace(tmp_path, cuda=cuda, command="sh build.sh", status=1), code)
    assert message in finding["message"] and finding["message"].endswith("`a.cu` and `c.cu` get")
    assert hint in finding["hint"]


def test_a_flag_of_an_unmeasured_toolkit_is_not_guessed(tmp_path):
    scripted(tmp_path, {"a.cu": "-arch=sm_80 -compress-mode=size"})
    assert (
        "not known whether CUDA 12.5"
        in only(trace(tmp_path, cuda="12.5", command="sh build.sh"), "not-checked")["message"]
    )


def test_a_dropped_gpu_is_a_warning_until_it_is_named(tmp_path):
    scripted(tmp_path, {"a.cu": gencode("sm_80", "sm_90"), "b.cu": gencode("sm_80", "sm_90"), "none.cu": ""})
    flags = ("--archs", "8.0 8.6 9.0 10.0+PTX")
    report = trace(tmp_path, *flags, command="sh build.sh")
    assert sorted(codes(report, "warning")) == ["no-kernel-image", "ptx-dropped", "source-without-target"]
    assert verdicts(report) == {"8.0": "yes", "8.6": "yes", "9.0": "yes", "10.0": "no"}
    assert targets(report)["none.cu"] == ""
    assert "the build's own logic leaves it out" in only(report, "no-kernel-image")["hint"]

    report = trace(tmp_path, *flags, "--gpu", "B200", "--gpu", "L4", command="sh build.sh", status=1)
    assert only(report, "no-kernel-image")["severity"] == "error"
    assert verdicts(report)["8.9"] == "yes"


def test_ptx_in_place_of_a_cubin_and_ptx_that_reaches_nothing(tmp_path):
    scripted(tmp_path, {"a.cu": "-arch=sm_80"})
    assert only(trace(tmp_path, "--archs", "8.0 9.0", command="sh build.sh"), "ptx-only")["gpus"] == ["9.0"]
    scripted(tmp_path, {"a.cu": "$CUARCH_GENCODE"})
    report = trace(tmp_path, "--archs", "8.0 9.0a+PTX", command="sh build.sh")
    assert "only PTX is that of 9.0a" in only(report, "ptx-dropped")["message"]


def test_one_wide_source_does_not_make_the_build_run(tmp_path):
    scripted(
        tmp_path, {f"k{n}.cu": gencode("sm_90") for n in range(4)} | {"wide.cu": gencode("sm_80", "sm_90")}
    )
    assert verdicts(trace(tmp_path, command="sh build.sh")) == {"8.0": "no", "9.0": "yes"}


def test_the_list_reaches_the_build_as_written(tmp_path):
    command = f'echo "$TORCH_CUDA_ARCH_LIST|$CUDAARCHS" >>{tmp_path}/seen; nvcc -c k.cu'
    project = write(tmp_path / "project", {"k.cu": ""})
    for archs in ("10.0+PTX;7.0", "V100, 100"):
        trace(project, "--archs", archs, "--write", tmp_path, cuda="11.8", command=command)
    assert (tmp_path / "seen").read_text().splitlines() == [
        "10.0+PTX;7.0|70-real;100",
        "7.0 10.0+PTX|70-real;100",
    ]


def test_another_cuda_compiler_is_refused(tmp_path):
    entry = {"directory": ".", "file": "k.cu", "command": "clang++ --cuda-gpu-arch=sm_80 -c k.cu"}
    write(tmp_path, {"k.cu": "", "clang.json": json.dumps([entry]), "bin/clang++": "#!/bin/sh\n"})
    (tmp_path / "bin/clang++").chmod(0o755)
    for command, cause in [
        ("cp clang.json compile_commands.json", "with Clang"),
        ("nvcc -c k.cu; $CXX -c k.cu", "with Clang"),
        (
            f"nvcc -c k.cu; LD_PRELOAD= sh -c '{nvcc('13.0')} -ccbin g++ -c k.cu'",
            "not the stand-in for CUDA 12.8",
        ),
    ]:
        variables = {"CXX": f"{tmp_path}/bin/clang++"} if "$CXX" in command else {}
        if variables:
            (tmp_path / "bin/clang++").write_text('#!/bin/sh\nexec c++ "$@"\n')
        done = cuarch(
            "trace", "--cuda", "12.8", "--", "sh", "-c", command, cwd=tmp_path, env=variables, status=2
        )
        assert cause in done.stderr


def test_python_has_the_same_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", clean_env()["PATH"])
    scripted(tmp_path, {"a.cu": gencode("sm_80", "sm_90a")})
    result = python_api.trace(tmp_path, cuda=["11.8", "12.8"], command="sh build.sh", gpus="H100")
    assert not result.ok
    assert [build.sources["a.cu"].rejected for build in result.builds] == [("sm_90a",), ()]
    assert result.builds[1].verdicts["9.0"].verdict == "yes"
    with pytest.raises(python_api.Error, match="compiled no CUDA source"):
        python_api.trace(tmp_path, cuda="12.8", command=["true"])
