"""Traces with PyTorch's real build files, which come from pip's index. No PyTorch is installed."""

import os
import tomllib
import zipfile

import pytest
from release_support import serve
from support import PREFIX, ROOT, cuarch, write
from test_python_torch import EXTENSIONS, ORDERS, SOURCES
from trace_support import only, targets, trace

CACHE = {"CUARCH_CACHE_DIR": ROOT / "build/cache"}
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="p", packages=[], ext_modules=[CUDAExtension("p._C", ["host.cpp", "k.cu"])],
      cmdclass={"build_ext": BuildExtension})
"""
EXTENSION = {"setup.py": SETUP, "host.cpp": "#include <torch/extension.h>", "k.cu": ""}
RELEASES = [("2.7.0", "12.8"), ("2.11.0", "13.0")]


def with_torch(folder, torch, cuda, *flags, env=None, **options):
    variables = CACHE | {"PYTHONPATH": ROOT / "python"} | (env or {})
    return trace(folder, "--torch", torch, *flags, cuda=cuda, env=variables, **options)


def test_one_release_serves_every_toolkit(tmp_path):
    report = with_torch(write(tmp_path, EXTENSION), "2.7.0", "11.8,13.0", "--archs", "7.0 9.0+PTX", status=1)
    assert [targets(report, build) for build in (0, 1)] == [{"k.cu": "sm_70 sm_90 compute_90"}] * 2
    assert report["builds"][0]["sources"]["k.cu"]["binaries"] == ["_C"]
    assert "Take 7.0 off the list" in only(report, "toolkit-too-new")["hint"]


@pytest.mark.parametrize("torch", ["2.0.1", "2.16.0"])
def test_the_oldest_and_the_newest_release(tmp_path, torch):
    report = with_torch(write(tmp_path, EXTENSION), torch, "12.8", "--archs", "8.0 9.0")
    assert targets(report) == {"k.cu": "sm_80 sm_90"}


def test_a_release_for_each_toolkit(tmp_path):
    with_torch(write(tmp_path, EXTENSION), "2.7.0,2.11.0", "12.8,13.0", "--archs", "8.0", "--save")
    variants = tomllib.loads((tmp_path / "cuarch.toml").read_text())["variants"]
    assert {name: variant["torch"] for name, variant in variants.items()} == {
        "cu128": "2.7.0",
        "cu130": "2.11.0",
    }
    flags = ("trace", "--cuda", "12.8", "--torch", "2.7.0,2.11.0")
    assert "2 versions for 1 toolkit" in cuarch(*flags, cwd=tmp_path, status=2).stderr


def test_a_build_that_runs_pytorch_is_told_to_install_it(tmp_path):
    write(tmp_path, {"setup.py": "from torch._C import parse_schema"})
    said = cuarch("trace", "--cuda", "12.8", "--torch", "2.7.0", cwd=tmp_path, env=CACHE, status=2).stderr
    assert "install PyTorch, and trace without that flag" in said


def test_pytorchs_own_arch_logic_is_part_of_the_build(tmp_path):
    flags = ("--cuda", "12.8", "--torch", "2.4.0", "--archs", "10.0")
    assert (
        "Unknown CUDA arch"
        in cuarch("trace", *flags, cwd=write(tmp_path, EXTENSION), env=CACHE, status=2).stderr
    )


@pytest.fixture(scope="module")
def build_files(tmp_path_factory):
    """The files of 2.7.0, as the cache has them."""
    with_torch(write(tmp_path_factory.mktemp("fetch"), EXTENSION), "2.7.0", "12.8", "--archs", "8.0")
    return max(CACHE["CUARCH_CACHE_DIR"].glob("torch-*/2.7.0"), key=os.path.getmtime)


def small_wheel(folder, build_files):
    path = folder / "torch-2.7.0+cu126-cp311-cp311-linux_x86_64.whl"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for file in (build_files / "torch").rglob("*"):
            wheel.write(file, file.relative_to(build_files))
        wheel.writestr("torch/lib/libtorch_cuda.so", "")
    return path


def test_a_local_wheel_and_pips_own_settings(tmp_path, build_files):
    wheel = small_wheel(tmp_path / "index/torch", build_files)
    project = write(tmp_path / "project", EXTENSION)
    own_cache = {"CUARCH_CACHE_DIR": tmp_path / "cache", "PIP_NO_INDEX": "1"}
    with_torch(project, wheel, "12.8", "--archs", "8.0", "--save", env=own_cache)
    assert 'torch = "2.7.0+cu126"' in (project / "cuarch.toml").read_text()
    flags = ("trace", "--cuda", "12.8", "--torch", "2.7")
    assert (
        "no Linux wheel"
        in cuarch(*flags, cwd=project, env=own_cache | {"PIP_FIND_LINKS": tmp_path}, status=2).stderr
    )
    with serve(tmp_path / "index") as (address, _):
        variables = own_cache | {"PIP_NO_INDEX": "0", "PIP_INDEX_URL": address, "PIP_FIND_LINKS": tmp_path}
        cuarch(*flags, cwd=project, env=variables | {"CUARCH_CACHE_DIR": tmp_path / "whole"})
    cuarch(*flags, cwd=project, env=own_cache | {"PIP_FIND_LINKS": wheel.parent})
    wheel.unlink()
    cuarch(*flags, cwd=project, env=own_cache)


def test_an_installed_pytorch_passes_for_each_toolkit(tmp_path):
    files = {
        "site/torch/__init__.py": "from . import version",
        "site/torch/version.py": "cuda = '12.6'",
        "site/sitecustomize.py": "import os; os.environ['OWN'] = 'kept'",
        "project/k.cu": "",
    }
    script = (
        f"import os, torch; open('{tmp_path}/seen', 'a').write(torch.version.cuda + os.environ['OWN'] + ' ')"
    )
    write(tmp_path, files)
    trace(
        tmp_path / "project",
        "--write",
        tmp_path,
        cuda="11.8,13.0",
        command=f'python -c "{script}" && nvcc -c k.cu',
        env={"PYTHONPATH": tmp_path / "site"},
    )
    assert sorted((tmp_path / "seen").read_text().split()) == ["11.8kept", "13.0kept"]


def ported_extension(folder, extensions=EXTENSIONS, command="BuildExtension"):
    script = (
        "from cuarch.torch import *\nfrom setuptools import setup\nfrom torch.utils import cpp_extension\n"
        f"setup(name='p', packages=[], ext_modules={extensions}, cmdclass={{'build_ext': {command}}})\n"
    )
    return write(folder, SOURCES | {"setup.py": script})


@pytest.mark.parametrize(("torch", "cuda"), RELEASES)
@pytest.mark.parametrize("command", ["BuildExtension", "BuildExtension.with_options(use_ninja=False)"])
def test_cuarch_torch_gives_each_source_its_own_targets(tmp_path, torch, cuda, command):
    ported_extension(
        tmp_path, EXTENSIONS + " + [cpp_extension.CUDAExtension('p._torch', ['csrc/plain.cu'])]", command
    )
    assert targets(with_torch(tmp_path, torch, cuda, "--archs", "7.5 9.0")) == {
        "csrc/core.cu": "sm_75 sm_90",
        "csrc/hopper.cu": "sm_90a",
        "csrc/made.cu": "sm_90",
        "csrc/plain.cu": "sm_75 sm_90",
        "csrc/shared.cu": "sm_75 sm_90",
        "csrc/unlisted.cu": "sm_75 sm_90",
    }


def test_cuarch_torch_leaves_out_what_the_toolkit_lacks(tmp_path):
    report = with_torch(ported_extension(tmp_path), "2.7.0", "11.8", "--archs", "8.0 9.0 10.0")
    assert "csrc/hopper.cu" not in targets(report) and targets(report)["csrc/core.cu"] == "sm_80 sm_90"


@pytest.mark.parametrize(
    ("extensions", "command", "cause"),
    [
        (
            "[CUDAExtension('p._a', extra_compile_args={'nvcc': ['-gencode=x']})]",
            "BuildExtension",
            "remove it",
        ),
        ("[CUDAExtension('p._c')]", "BuildExtension", '"_a", "_b"'),
        ("[CUDAExtension('p._a'), CUDAExtension('q._a')]", "BuildExtension", "both get every kernel"),
    ],
)
def test_cuarch_torch_names_a_mistake(tmp_path, extensions, command, cause):
    ported_extension(tmp_path, extensions, command)
    variables = CACHE | {"PYTHONPATH": ROOT / "python"}
    said = cuarch(
        "trace", "--cuda", "13.0", "--torch", "2.11.0", cwd=tmp_path, env=variables, status=2
    ).stderr
    assert cause in said and "Traceback" not in said


@pytest.mark.parametrize(("order", "release"), list(zip(ORDERS, RELEASES * 3, strict=False)))
def test_cmake_targets_have_none_of_torchs_flags(tmp_path, order, release):
    lines = ["cmake_minimum_required(VERSION 3.25)", *ORDERS[order]]
    lines += [
        "add_library(a SHARED csrc/host.cpp)",
        "cuarch_add_kernels(a MODULE _a)",
        "add_library(plain SHARED csrc/plain.cu)",
    ]
    lines += [f"target_link_libraries({name} PRIVATE ${{TORCH_LIBRARIES}})" for name in ("a", "plain")]
    write(tmp_path, SOURCES | {"CMakeLists.txt": "\n".join(lines)})
    torch_prefix = "$(python -c 'import torch; print(torch.utils.cmake_prefix_path)')"
    command = (
        f'unset CUDAARCHS CUARCH_ARCHS; cmake -B build -G Ninja "-DCMAKE_PREFIX_PATH={torch_prefix};{PREFIX}"'
    )
    found = targets(with_torch(tmp_path, *release, "--archs", "8.0 9.0", command=command))
    assert [found[f"csrc/{name}.cu"] for name in ("core", "hopper", "plain")] == [
        "sm_80 sm_90",
        "sm_90a",
        "sm_80 sm_90",
    ]
