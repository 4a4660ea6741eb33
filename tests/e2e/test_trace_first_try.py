"""`cuarch trace` with no command, or on a build that it must not take at its word."""

import shutil
import tomllib
import zipfile

import pytest
from release_support import commit, git
from support import codes, cuarch, nvcc, run, write
from trace_support import gencode, only, scripted, targets, trace

CMAKE = "cmake_minimum_required(VERSION 3.25)\nproject(p LANGUAGES CXX)\n"
WITH_CUDA = (
    "enable_language(CUDA)\nadd_library(k k.cu)\n"
    "set_target_properties(k PROPERTIES CUDA_ARCHITECTURES 80-real)\n"
)
ASK_GPU = "$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d .)"


def adjustments(report):
    return " ".join(
        finding["message"] for finding in report["findings"] if finding["code"] == "build-adjusted"
    )


@pytest.mark.parametrize(
    ("setting", "files"),
    [
        (
            "-DP_WITH_CUDA=ON",
            {
                "CMakeLists.txt": (
                    f'{CMAKE}option(P_CUDA_GRAPHS "" OFF)\noption(P_WITH_CUDA "" OFF)\nif(P_WITH_CUDA)\n'
                    f"{WITH_CUDA}endif()"
                )
            },
        ),
        (
            "-DDEVICE=cuda",
            {
                "CMakeLists.txt": (
                    f'{CMAKE}set(DEVICE cpu CACHE STRING "(cpu, cuda)")\nif(DEVICE STREQUAL cuda)\n'
                    f"{WITH_CUDA}endif()"
                )
            },
        ),
        (
            "P_CUDA_EXT=1",
            {
                "setup.py": (
                    "import os\nif os.getenv('P_CUDA_EXT') and not os.getenv('P_SKIP_CUDA'):\n"
                    "  os.system('nvcc -c k.cu -arch=compute_80 -code=sm_80')"
                )
            },
        ),
        ("GPU=1", {"Makefile": f"all:\nifeq ($(GPU), 1)\n\tnvcc -c k.cu {gencode('sm_80')}\nendif\n"}),
    ],
)
def test_cuda_is_found_as_an_option_and_saved(tmp_path, setting, files):
    report = trace(write(tmp_path, files | {"k.cu": ""}), "--save")
    assert targets(report) == {"k.cu": "sm_80"}
    assert f"cuarch set `{setting}`" in adjustments(report)
    name, value = setting.split("=")
    build = tomllib.loads((tmp_path / "cuarch.toml").read_text())["build"]
    assert setting in build["command"] or build["env"][name] == value


def test_the_next_way_is_tried_and_then_a_folder_below(tmp_path):
    makefile = f"all:\n\tnvcc -c k.cu {gencode('sm_80')}\n"
    files = {
        "setup.py": "",
        "cpp/Makefile": makefile,
        "cpp/k.cu": "",
        "a/Makefile": "",
        "examples/Makefile": makefile,
        "examples/k.cu": "",
    }
    report = trace(write(tmp_path, files))
    assert targets(report) == {"cpp/k.cu": "sm_80"}
    assert "setup.py build_ext` first, which compiles no CUDA source" in adjustments(report)
    assert codes(report, "warning") == []


def test_a_way_that_breaks_among_its_cuda_sources_is_not_passed_over(tmp_path):
    files = {
        "setup.py": "import os\nos.system('nvcc -c k.cu')\nraise ValueError('broken')",
        "Makefile": "all:\n\tnvcc -c k.cu\n",
        "k.cu": "",
    }
    assert (
        "ValueError: broken" in cuarch("trace", "--cuda", "12.8", cwd=write(tmp_path, files), status=2).stderr
    )


def test_a_part_that_is_in_the_way_is_turned_off_with_a_warning(tmp_path):
    lists = (
        f'{CMAKE}option(P_ENABLE_DOCS "" ON)\noption(P_BUILD_TESTS "" ON)\nif(P_BUILD_TESTS)\n'
        f"add_subdirectory(tests)\nendif()\n{WITH_CUDA}"
    )
    write(
        tmp_path,
        {"CMakeLists.txt": lists, "tests/CMakeLists.txt": "find_package(NoSuch REQUIRED)", "k.cu": ""},
    )
    report = trace(tmp_path)
    assert report["builds"][0]["command"] == "cmake -B build -DP_BUILD_TESTS=OFF"
    assert only(report, "build-adjusted")["severity"] == "warning"
    assert (
        "NoSuch" in cuarch("trace", "--cuda", "12.8", "--", "cmake", "-B", "b", cwd=tmp_path, status=2).stderr
    )


def write_wheels(folder, *modules):
    folder.mkdir()
    for module in modules:
        with zipfile.ZipFile(folder / f"{module}-1-py3-none-any.whl", "w") as wheel:
            info = f"{module}-1.dist-info"
            wheel.writestr(f"{module}.py", "")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {module}\nVersion: 1")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
    return folder


def test_a_build_requirement_is_fetched_and_no_other_package(tmp_path):
    wheels = write_wheels(tmp_path / "wheels", "kernel_helper")
    project = write(
        tmp_path / "p",
        {"setup.py": "import os, kernel_helper\nos.system('nvcc -c k.cu -arch=sm_80')", "k.cu": ""},
    )
    variables = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels, "CUARCH_CACHE_DIR": tmp_path / "cache"}
    assert "kernel_helper" in cuarch("trace", "--cuda", "12.8", cwd=project, env=variables, status=2).stderr
    write(project, {"pyproject.toml": '[build-system]\nrequires = ["torch", "kernel-helper>=1"]'})
    assert "needs `kernel-helper>=1`" in adjustments(trace(project, env=variables))
    offline = cuarch("trace", "--cuda", "12.8", "--offline", cwd=project, env=variables, status=2)
    assert "kernel_helper" in offline.stderr


def test_the_cause_is_read_from_a_log_file_that_the_error_points_to(tmp_path):
    lists = """execute_process(COMMAND python3 -c "import generator" ERROR_FILE ${CMAKE_BINARY_DIR}/made.log)
message(FATAL_ERROR "Generation failed. See ${CMAKE_BINARY_DIR}/made.log")
"""
    write(tmp_path, {"CMakeLists.txt": CMAKE + lists})
    said = cuarch("trace", "--cuda", "12.8", cwd=tmp_path, status=2).stderr
    assert "No module named 'generator' (in made.log)" in said
    assert "hint: install the Python packages" in said


def test_the_build_sees_a_gpu_and_is_told_when_it_follows_it(tmp_path):
    write(tmp_path, {"k.cu": ""})
    report = trace(tmp_path, command=f"nvcc -c k.cu -arch=sm_{ASK_GPU}")
    assert targets(report) == {"k.cu": "sm_90 compute_90"}
    assert "depends on the GPU that it finds" in adjustments(report)
    report = trace(
        tmp_path, command=f"gpu={ASK_GPU}; nvcc -c k.cu -arch=sm_${{gpu:-75}}", env={"PATH": "/usr/bin:/bin"}
    )
    assert targets(report) == {"k.cu": "sm_75 compute_75"}
    assert "where there is none" in adjustments(report)
    hidden = "! nvidia-smi && nvcc -c k.cu -arch=sm_80"
    assert trace(tmp_path, "--env", "CUDA_VISIBLE_DEVICES=", command=hidden)["findings"] == []


def test_cmakes_native_finds_the_gpu_or_is_turned_off(tmp_path):
    lists = (
        'option(P_NATIVE "" ON)\nset(CMAKE_CUDA_ARCHITECTURES 80-real)\nif(P_NATIVE)\n'
        "set(CMAKE_CUDA_ARCHITECTURES native)\nendif()\n"
    )
    write(
        tmp_path, {"CMakeLists.txt": f"{CMAKE}{lists}enable_language(CUDA)\nadd_library(k k.cu)", "k.cu": ""}
    )
    assert targets(trace(tmp_path)) == {"k.cu": "sm_80"}
    assert "`-arch=native`" in only(trace(tmp_path, command="cmake -B b"), "source-without-target")["message"]


def test_a_build_with_no_list_of_its_own_gets_one(tmp_path):
    report = trace(write(tmp_path, {"k.cu": ""}), command="nvcc -c k.cu ${CUARCH_GENCODE:--arch=native}")
    assert targets(report) == {"k.cu": "sm_80 sm_90 compute_90"}
    assert "gave it `8.0;9.0+PTX`" in adjustments(report)


def test_the_usual_paths_lead_to_the_stand_in(tmp_path):
    makefile = (
        "TOP := $(dir $(wildcard /opt/cuda/bin))\nall:\n"
        "\tgrep -q 'CUDA_VERSION 11080' /usr/local/cuda/include/cuda.h\n"
        "\tls /usr/local/cuda-12.1/lib64/libnccl.so $$CUDA_HOME/include/cuda_profiler_api.h\n"
        "\t$(TOP)bin/nvcc -c a.cu -arch=sm_35\n"
        f"\t{nvcc('13.0')} -ccbin {shutil.which('g++')} -c b.cu -arch=sm_50\n"
    )
    report = trace(write(tmp_path, {"Makefile": makefile, "a.cu": "", "b.cu": ""}), cuda="11.8")
    assert targets(report) == {"a.cu": "sm_35 compute_35", "b.cu": "sm_50 compute_50"}


@pytest.mark.parametrize(("hopper_sources", "verdict"), [("a b", "yes"), ("a", "no")])
def test_a_few_plain_sources_for_later_gpus_are_not_the_general_code(tmp_path, hopper_sources, verdict):
    lines = [f"nvcc -c {name}.cu -gencode arch=compute_90a,code=sm_90a" for name in hopper_sources.split()]
    lines.append("nvcc -c mx.cu -gencode arch=compute_100,code=sm_100")
    files = {"Makefile": "all:\n\t" + "\n\t".join(lines) + "\n", "a.cu": "", "b.cu": "", "mx.cu": ""}
    report = trace(write(tmp_path, files), "--archs", "9.0", cuda="12.8", status=None)
    assert report["builds"][0]["verdicts"]["9.0"]["verdict"] == verdict
    assert "ptx-only" not in codes(report)


def test_a_build_that_pastes_cmakes_list_into_flags_gets_bare_numbers(tmp_path):
    lists = """cmake_minimum_required(VERSION 3.20)
project(pasted CUDA)
add_library(k k.cu)
set_property(TARGET k PROPERTY CUDA_ARCHITECTURES OFF)
foreach(arch IN LISTS CMAKE_CUDA_ARCHITECTURES)
  target_compile_options(k PRIVATE --generate-code=arch=compute_${arch},code=sm_${arch})
endforeach()
"""
    write(tmp_path, {"CMakeLists.txt": lists, "k.cu": ""})
    assert targets(trace(tmp_path, "--archs", "8.0 9.0")) == {"k.cu": "sm_80 sm_90"}
    assert "toolkit-too-old" in codes(trace(tmp_path, "--archs", "80-real", status=1))


def test_the_toolkit_has_its_packages_and_libraries(tmp_path):
    lists = """enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
find_package(Thrust 3 REQUIRED CONFIG PATHS "${CUDAToolkit_LIBRARY_DIR}/cmake" NO_DEFAULT_PATH)
thrust_create_target(Thrust)
find_path(nccl nccl.h REQUIRED)
find_library(cudnn cudnn REQUIRED)
if(NOT cudnn MATCHES "^$ENV{CUDA_HOME}")
  message(FATAL_ERROR "the machine's own")
endif()
add_library(k k.cu)
target_link_libraries(k PRIVATE Thrust CUDA::cublas)
"""
    report = trace(
        write(tmp_path, {"CMakeLists.txt": CMAKE + lists, "k.cu": ""}), "--archs", "8.0", cuda="13.0"
    )
    assert report["findings"] == []


@pytest.mark.parametrize("generator", ["Ninja", "'Unix Makefiles'"])
def test_it_goes_on_to_build_what_configuring_does_not_show(tmp_path, generator):
    lists = """add_custom_command(OUTPUT b.fatbin
  COMMAND ${CMAKE_CUDA_COMPILER} -arch=sm_90a -fatbin ${CMAKE_SOURCE_DIR}/b.cu)
add_custom_target(images ALL DEPENDS b.fatbin)
include(ExternalProject)
ExternalProject_Add(sub SOURCE_DIR ${CMAKE_SOURCE_DIR}/sub INSTALL_COMMAND "")
"""
    write(
        tmp_path,
        {
            "CMakeLists.txt": CMAKE + WITH_CUDA + lists,
            "sub/CMakeLists.txt": CMAKE + WITH_CUDA,
            "k.cu": "",
            "b.cu": "",
            "sub/k.cu": "",
        },
    )
    report = trace(tmp_path, cuda="11.8", command=f"cmake -B b -G {generator}", status=1)
    assert set(targets(report)) == {"k.cu", "b.cu", "sub/k.cu"}
    assert "sm_90a, which `b.cu` gets" in report["findings"][0]["message"]


def test_a_build_script_of_cargo_is_run(tmp_path):
    if not shutil.which("cargo"):
        pytest.skip("not installed: cargo")
    script = (
        'fn main() { std::process::Command::new("nvcc").args(["-arch=sm_80", "-ptx", '
        '"a.cu"]).status().unwrap(); }'
    )
    write(
        tmp_path,
        {
            "Cargo.toml": '[package]\nname = "k"\nversion = "0.1.0"',
            "build.rs": script,
            "src/lib.rs": "",
            "a.cu": "",
        },
    )
    assert targets(trace(tmp_path, "--offline")) == {"a.cu": "compute_80"}


def test_offline_leaves_out_what_populate_would_download(tmp_path):
    lists = (
        "include(FetchContent)\n"
        "FetchContent_Declare(dep GIT_REPOSITORY nowhere://dep GIT_TAG v1)\n"
        "FetchContent_Populate(dep)\nadd_subdirectory(${dep_SOURCE_DIR} dep)\n"
    )
    report = trace(write(tmp_path, {"CMakeLists.txt": CMAKE + lists + WITH_CUDA, "k.cu": ""}), "--offline")
    assert report["builds"][0]["hidden"] == ["dep"]


def test_a_host_flag_does_not_stop_cmakes_test_of_nvcc(tmp_path):
    write(
        tmp_path,
        {"CMakeLists.txt": f'{CMAKE}set(CMAKE_CUDA_FLAGS "-Wl,--as-needed")\n{WITH_CUDA}', "k.cu": ""},
    )
    assert trace(tmp_path, "--archs", "8.0")["findings"] == []


def test_one_toolkit_that_is_turned_away_does_not_hide_the_others(tmp_path):
    command = (
        "if nvcc -V | grep -q 'release 11'; "
        "then echo 'error: CUDA 12.0 or higher is required'; exit 1; fi; "
        "nvcc -c k.cu -arch=sm_70"
    )
    report = trace(write(tmp_path, {"k.cu": ""}), cuda="11.8,12.8,13.0", command=command, status=2)
    assert [build["cuda"] for build in report["builds"]] == ["12.8", "13.0"]
    assert "`--cuda 12.0`" in only(report, "build-stopped")["hint"]
    assert "sm_70" in only(report, "toolkit-too-new")["message"]


def test_the_cause_is_shown_and_the_whole_log_kept(tmp_path):
    command = "echo 'ninja: error: lost.cu is missing' TOKEN=$MY_TOKEN; seq 500; exit 1"
    variables = {"CUARCH_CACHE_DIR": tmp_path / "cache", "MY_TOKEN": "hunter2hunter2"}
    said = cuarch(
        "trace",
        "--cuda",
        "12.8",
        "--",
        "sh",
        "-c",
        command,
        cwd=write(tmp_path / "p", {"k.cu": ""}),
        env=variables,
        status=2,
    ).stderr
    (log,) = (tmp_path / "cache/logs").iterdir()
    assert "| ninja: error: lost.cu" in said and "| 250" not in said and str(log) in said
    assert "\n250\n" in log.read_text() and "hunter2" not in log.read_text()


@pytest.mark.parametrize(
    "made", ["cp ../real.keep real.o", "LD_PRELOAD= sh -c '{nvcc} -ccbin {compiler} -c k.cu -o real.o'"]
)
def test_gpu_code_that_no_stand_in_has_seen_is_named(tmp_path, made):
    write(tmp_path, {"k.cu": "__global__ void k() {}", "build/k.cu": "__global__ void k() {}"})
    run(nvcc("12.8"), "-c", "k.cu", "-o", "real.keep", cwd=tmp_path)
    made = made.format(nvcc=nvcc("12.8"), compiler=shutil.which("g++"))
    command = (
        f"cd build && {made} && ar rc libreal.a real.o && rm real.o && "
        "nvcc -c k.cu -arch=sm_90 && g++ -shared k.o -L. -lreal && rm *.a"
    )
    assert "the GPU code in `libreal.a`" in only(trace(tmp_path, command=command), "not-checked")["message"]


@pytest.mark.parametrize("text", ["int mainloop_stages = 3;", "int main() {}"])
def test_a_generated_source_that_is_linked_is_no_trial(tmp_path, text):
    command = f"echo '{text}' >made.cu && nvcc -c made.cu && nvcc -c k.cu && nvcc made.o k.o"
    assert set(targets(trace(write(tmp_path, {"k.cu": ""}), command=command))) == {"k.cu", "made.cu"}


def test_a_refusal_in_a_link_is_reported(tmp_path):
    command = "nvcc -dc k.cu -arch=sm_80 && nvcc -dlink k.o -arch=sm_100 -o link.o"
    report = trace(write(tmp_path, {"k.cu": ""}), cuda="11.8", command=command, status=1)
    assert only(report, "toolkit-too-old")["message"] == "CUDA 11.8 refuses sm_100, which `link.o` gets"


def test_no_path_of_the_trace_has_the_letters_arch(tmp_path):
    (tmp_path / "research").mkdir()
    command = 'case "$PWD $CUDA_HOME $TMPDIR $PYTHONPATH" in *arch*) exit 1 ;; esac; nvcc -c k.cu'
    variables = {"TMPDIR": tmp_path / "research", "PYTHONPATH": None}
    assert list(targets(trace(write(tmp_path / "p", {"k.cu": ""}), command=command, env=variables))) == [
        "k.cu"
    ]


def test_an_old_library_hides_no_host_named_source(tmp_path):
    makefile = "libb.so: b.cpp\n\tnvcc -x cu -arch=sm_100 -shared b.cpp -o $@\n"
    commit(write(tmp_path, {"Makefile": makefile, "b.cpp": "", ".gitignore": "libb.so"}))
    write(tmp_path, {"libb.so": "old"})
    assert list(targets(trace(tmp_path))) == ["b.cpp"]


def test_a_broken_base_is_a_warning(tmp_path):
    commit(write(tmp_path, {"build.sh": "exit 1"}))
    scripted(tmp_path, {"a.cu": gencode("sm_80")})
    report = trace(tmp_path, "--since", "HEAD", command="sh build.sh")
    assert "nothing to be compared with" in only(report, "not-checked")["message"]


def test_the_base_has_its_own_submodules(tmp_path):
    dependency = commit(scripted(tmp_path / "dep", {"b.cu": gencode("sm_80", "sm_90")}))
    project = commit(write(tmp_path / "p", {"Makefile": "all:\n\tcd dep && sh build.sh\n"}))
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", dependency, "dep")
    commit(project)
    commit(scripted(project / "dep", {"b.cu": gencode("sm_90")}))
    commit(project)
    before = git(project / "dep", "rev-parse", "HEAD")
    assert only(trace(project, "--since", "HEAD~1", status=1), "coverage-lost")["gpus"] == ["8.0"]
    assert git(project / "dep", "rev-parse", "HEAD") == before and git(project, "status", "--short") == ""
