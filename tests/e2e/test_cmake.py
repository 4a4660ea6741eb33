"""The CMake functions, on small projects."""

import shutil

import pytest
from cmake_support import build, configure, planned_in, targets_in
from support import run, write

MANIFEST = """\
[project]
archs = "8.0"
[options.extra]
default = false
env = "DEMO_EXTRA"
[kernels.core]
sources = ["a.cu"]
[kernels.extra]
sources = ["b.cu"]
option = "extra"
[variants.cu128]
cuda = "12.8"
archs = "8.6"
"""
KERNELS = "add_library(lib STATIC)\ncuarch_add_kernels(lib)\n"
EXPORT = "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"


def make_project(folder, body=KERNELS, manifest=MANIFEST, init=True, languages="CXX CUDA", files=None):
    head = "cmake_minimum_required(VERSION 3.25)\nfind_package(cuarch REQUIRED)\n"
    head += f"{'cuarch_init()' if init else ''}\nproject(demo LANGUAGES {languages})\n"
    kernels = {f"{name}.cu": f"__global__ void {name}() {{}}\n" for name in "abc"}
    return write(folder, kernels | {"CMakeLists.txt": head + body, "cuarch.toml": manifest} | (files or {}))


class Tree:
    """One configured build folder. Finding the compilers takes seconds, so the tests here share it."""

    def __init__(self, root):
        self.source, self.folder, self.saved = root / "my project", root / "my build", root / "saved"
        configure(make_project(self.source, init=False), self.folder, EXPORT)
        shutil.copytree(self.folder, self.saved)

    def reset(self):
        for folder in (self.source, self.folder):
            shutil.rmtree(folder)
        shutil.copytree(self.saved, self.folder)

    def configure(self, *args, env=None, status=0, **project):
        make_project(self.source, **project)
        self.output = configure(self.source, self.folder, *args, env=env, status=status)
        return planned_in(self.folder)


@pytest.fixture(scope="module")
def shared_tree(tmp_path_factory):
    return Tree(tmp_path_factory.mktemp("cmake"))


@pytest.fixture
def tree(shared_tree):
    shared_tree.reset()
    return shared_tree


@pytest.mark.parametrize("init", [True, False])
@pytest.mark.parametrize(
    ("args", "env", "expected"),
    [
        ([], {}, "sm_80"),  # and not the default that CMake cached
        (["-DCUARCH_ARCHS=", "-DTORCH_CUDA_ARCH_LIST="], {"CUARCH_ARCHS": ""}, "sm_80"),
        (["-DCUARCH_VARIANT=cu128"], {"TORCH_CUDA_ARCH_LIST": "7.0", "CUDAARCHS": "75"}, "sm_86"),
        ([], {"CUARCH_VARIANT": "cu128", "CUARCH_ARCHS": "7.0"}, "sm_86"),
        ([], {"CUDAARCHS": "75-real;89-real"}, "sm_75 sm_89"),
        ([], {"CUDAARCHS": "75", "TORCH_CUDA_ARCH_LIST": "7.0;9.0"}, "sm_70 sm_90"),
        ([], {"TORCH_CUDA_ARCH_LIST": "7.0", "CUARCH_ARCHS": "H100"}, "sm_90"),
        (["-DCMAKE_CUDA_ARCHITECTURES=52"], {"CUARCH_ARCHS": "9.0"}, "sm_52 compute_52"),
        (["-DCMAKE_CUDA_ARCHITECTURES=52", "-DTORCH_CUDA_ARCH_LIST=10.0f,8.9"], {}, "sm_89 sm_100a"),
        (["-DTORCH_CUDA_ARCH_LIST=8.9", "-DCUARCH_ARCHS=9.0a", "-DCUARCH_VARIANT=cu128"], {}, "sm_90a"),
    ],
)
def test_precedence(tree, init, args, env, expected):
    assert tree.configure(*args, env=env, init=init) == {"lib/a.cu": expected}


@pytest.mark.parametrize("init", [True, False])
def test_cudaarchs_is_the_environments_though_cmake_caches_it(tmp_path, init):
    project = make_project(tmp_path, init=init, languages="CUDA")
    env = {"CUDAARCHS": "75-real;100-real" if init else "75-real", "TORCH_CUDA_ARCH_LIST": "8.9"}
    configure(project, tmp_path / "build", EXPORT, env=env, version="11.8")
    assert planned_in(tmp_path / "build") == {"lib/a.cu": "sm_89"}
    configure(project, tmp_path / "build", version="11.8")
    assert planned_in(tmp_path / "build") == {"lib/a.cu": "sm_80"}


@pytest.mark.parametrize(
    ("args", "env"),
    [
        (["-DCUARCH_OPTION_EXTRA=ON"], {}),
        (["-DDEMO_EXTRA=ON"], {"DEMO_EXTRA": "0"}),
        ([], {"DEMO_EXTRA": "1"}),
    ],
)
def test_options(tree, args, env):
    assert set(tree.configure(*args, env=env)) == {"lib/a.cu", "lib/b.cu"}


def test_global_flags_stay_with_the_targets_that_cuarch_does_not_manage(tree):
    body = f"""
        add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_70,code=sm_70>")
        {KERNELS}
        target_sources(lib PRIVATE b.cu c.cu)
        add_library(other STATIC a.cu)
        string(APPEND CMAKE_CUDA_FLAGS " -gencode arch=compute_75,code=sm_75 -lineinfo")"""
    assert tree.configure("-DCMAKE_CUDA_ARCHITECTURES=89-real", "-DCUARCH_ARCHS=9.0", body=body) == {
        "lib/a.cu": "sm_90",
        "lib/c.cu": "sm_90",  # in no group; and b.cu is left out with its group
        "other/a.cu": "sm_89 sm_75 sm_70",
    }
    assert (tree.folder / "compile_commands.json").read_text().count("-lineinfo") == 3


def test_one_source_in_two_targets_and_in_two_groups(tree):
    manifest = """[project]\narchs = "9.0 10.0"\n[kernels]
        core = { sources = "a.cu" }
        made = { archs = "9.0a" }
        never = { archs = "7.5" }
        moe = { sources = "a.cu", module = "moe", archs = "10.0a" }"""
    body = f"""{KERNELS}
        cuarch_add_kernels(lib GROUP made SOURCES a.cu gen.cu)
        cuarch_add_kernels(lib GROUP never SOURCES missing.cu)
        add_custom_command(OUTPUT gen.cu COMMAND touch gen.cu)
        add_library(moe STATIC)
        add_subdirectory(sub)"""
    files = {"sub/CMakeLists.txt": "cuarch_add_kernels(moe MODULE moe)"}
    assert tree.configure(body=body, manifest=manifest, files=files) == {
        "lib/a.cu": "sm_90 sm_90a sm_100",
        "lib/gen.cu": "sm_90a",
        "moe/a.cu": "sm_100a",
    }


def test_get(tree):
    body = """cuarch_get(core ARCHS archs BUILT built FLAGS flags)
        cuarch_get(extra BUILT other REASON reason)
        message(STATUS "<${archs}|${built}|${flags}|${other}|${reason}>")"""
    tree.configure("-DCUARCH_ARCHS=9.0+PTX", body=body)
    flags = "-gencode=arch=compute_90,code=sm_90;-gencode=arch=compute_90,code=compute_90"
    assert f"<9.0+PTX|TRUE|{flags}|FALSE|disabled>" in tree.output


@pytest.mark.parametrize(
    ("args", "project", "message"),
    [
        ([], {"languages": "CXX"}, "cuarch_add_kernels() plans for the CUDA compiler, which isn't known yet"),
        (
            [],
            {"languages": "CXX", "body": "cuarch_get(core BUILT b)"},
            "cuarch_get() plans for the CUDA compiler",
        ),
        ([], {"body": "cuarch_get(cor BUILT b)"}, "did you mean `core`?"),
        ([], {"body": "cuarch_add_kernels(nothing)"}, "there is no target `nothing`"),
        ([], {"body": KERNELS + "cuarch_add_kernels(lib MODULE x)"}, "no group is in the module `x`"),
        (["-DTORCH_CUDA_ARCH_LIST=Hoper"], {}, "did you mean `Hopper`?"),
        (
            ["-DCUARCH_VARIANT=cu128"],
            {"manifest": MANIFEST.replace("12.8", "13.0")},
            "is built with CUDA 13.0",
        ),
        (["-DCUARCH_STRICT=ON", "-DCUARCH_ARCHS=9.0 12.1"], {}, "12.1 (GB10) is left out"),
    ],
)
def test_refusals(tree, args, project, message):
    tree.configure(*args, status=1, **project)
    assert message in tree.output


def test_a_build_without_cuda_is_unharmed(tmp_path):
    project = make_project(tmp_path, body="", manifest="broken", languages="NONE")
    output = configure(project, tmp_path / "build", version=None, env={"TORCH_CUDA_ARCH_LIST": "junk"})
    assert "Warning" not in output


def test_an_unsupported_host_compiler_is_named_before_cmake_trips(tmp_path):
    args = [make_project(tmp_path, languages="CUDA"), tmp_path / "build", "-DCMAKE_CUDA_HOST_COMPILER=g++"]
    if int(run("g++", "-dumpversion").stdout.split(".")[0]) <= 11:
        pytest.skip("CUDA 11.8 supports this g++")
    output = configure(*args, version="11.8", status=1)
    assert output.index("CUDA 11.8 supports gcc up to 11") < output.index("CMake Error")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_an_edit_of_the_manifest_rebuilds_only_what_changed(tmp_path, generator):
    manifest = "[kernels]\na = { sources = 'a.cu' }\nb = { sources = 'more/*.cu', archs = '8.0' }"
    project = make_project(tmp_path / "a b", manifest=manifest, languages="CUDA", files={"more/d.cu": ""})
    folder = tmp_path / "build dir"
    configure(project, folder, generator=generator, env={"TORCH_CUDA_ARCH_LIST": "8.6"})
    assert build(folder) == {"a.cu", "d.cu"}
    # The build's shell has no arch list: the one that was configured with holds.
    write(project, {"cuarch.toml": manifest.replace("'8.0'", "'8.6+PTX'")})
    assert build(folder) == {"d.cu"}
    assert targets_in(folder / "liblib.a") == {"sm_86", "compute_86"}
    write(project, {"more/e.cu": ""})
    assert "e.cu" in build(folder)


def test_defines_reach_host_code_as_text_and_devices_link(tree):
    text = "a;b, $<1:c> ${d} #e 'f' `g` \\\\h"
    manifest = f"""[project]\narchs = "8.0 9.0"\n[kernels.core]\nsources = ["a.cu", "b.cu"]
        defines = ['''TEXT="{text}"''']\nflags = "-DONLY_CUDA" """
    files = {
        "a.cu": "__device__ int f();\n__global__ void a(int* p) { *p = f(); }\n"
        "const char* text() { return TEXT; }",
        "b.cu": "__device__ int f() { return ONLY_CUDA; }",
        "main.cpp": "#include <cstdio>\n#ifndef ONLY_CUDA\nconst char* text();\n"
        'int main() { std::printf("%s\\n%s\\n", TEXT, text()); }\n#endif',
    }
    body = "add_executable(app main.cpp)\nset_property(TARGET app PROPERTY CUDA_SEPARABLE_COMPILATION ON)\n"
    tree.configure(body=body + "cuarch_add_kernels(app)", manifest=manifest, files=files)
    build(tree.folder)
    assert run(tree.folder / "app").stdout.splitlines() == [text.replace("\\\\", "\\")] * 2
    assert targets_in(tree.folder / "app") == {"sm_80", "sm_90"}
