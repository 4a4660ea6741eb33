"""The setuptools drop-in and the CMake package, with real CUDA builds of PyTorch."""

import json
import os
import re
import shutil
import tarfile

import pytest
from support import PREFIX, PROGRAM, ROOT, cuarch_json, run, write
from torch_support import RELEASES, torch_environment, torch_python

pytestmark = pytest.mark.slow

MANIFEST = r"""
[project]
archs = "7.5 9.0"

[kernels.core]
sources = ["csrc/core.cu", "csrc/shared.cu"]
module = "_a"

[kernels.hopper]
sources = ["csrc/hopper.cu"]
archs = "9.0a"
flags = ["-DONLY_HOPPER"]
defines = ["HAVE_HOPPER=1", 'TEXT="a, b $c"']
module = "_a"

[kernels.made]
min-arch = "8.0"
module = "_a"

[kernels.other]
sources = ["csrc/shared.cu"]
max-arch = "8.0"
module = "_b"
"""
CHECKS_DEFINES = '#ifdef HAVE_HOPPER\nstatic_assert(sizeof(TEXT) == sizeof("a, b $c"), "");\n#endif\n'
SOURCES = {
    "cuarch.toml": MANIFEST,
    "csrc/host.cpp": "#include <cuarch_plan.h>\n" + CHECKS_DEFINES,
    "csrc/core.cu": f"#ifdef ONLY_HOPPER\n#error\n#endif\n{CHECKS_DEFINES}__global__ void core() {{}}\n",
    "csrc/hopper.cu": "#if !ONLY_HOPPER || !HAVE_HOPPER\n#error\n#endif\n__global__ void hopper() {}\n",
    **{
        f"csrc/{name}.cu": f"__global__ void {name}() {{}}\n"
        for name in ("shared", "unlisted", "made", "plain")
    },
}
EXTENSIONS = """[
    CUDAExtension("p._a", ["csrc/host.cpp", "csrc/hopper.cu", "csrc/unlisted.cu"],
                  groups={"made": ["csrc/made.cu"]}),
    CUDAExtension("p._b", extra_compile_args=["-O1"]),
]"""


class Torch:
    def __init__(self, release, folder):
        self.python, self.folder = torch_python(release), folder
        self.env = torch_environment(release)
        self.env["PATH"] = f"{self.env['PATH']}:{PROGRAM.parent}:{os.environ['PATH']}"

    def run(self, *command, status=0, **env):
        done = run(*command, cwd=self.folder, env=self.env | env, status=status)
        return done.stdout + done.stderr

    def project(self, extensions=EXTENSIONS, command="BuildExtension"):
        script = (
            "from cuarch.torch import *\nfrom setuptools import setup\n"
            "from torch.utils import cpp_extension\n"
            f"setup(name='p', packages=[], ext_modules={extensions}, cmdclass={{'build_ext': {command}}})\n"
        )
        write(self.folder, SOURCES | {"setup.py": script})

    def build(self, *flags, **options):
        return self.run(self.python, "setup.py", "build_ext", "-t", "objects", "-b", "lib", *flags, **options)

    def targets(self, pattern):
        (path,) = self.folder.glob(pattern)
        return cuarch_json("audit", path)["targets"]


@pytest.fixture(params=RELEASES)
def torch(request, tmp_path):
    return Torch(request.param, tmp_path)


def compiled(log):
    return sorted(re.findall(r"(?m)^\[\d+/\d+\] .* -c \S*/(\w+\.\w+) ", log))


def test_each_source_gets_its_own_targets_and_only_what_changed_is_rebuilt(torch):
    torch.project(EXTENSIONS + " + [cpp_extension.CUDAExtension('p._torch', ['csrc/plain.cu'])]")
    torch.build("--parallel", "2", TORCH_CUDA_ARCH_LIST="7.5;9.0")
    assert torch.targets("objects/p._a/**/hopper.o") == {"sm_90a": 1}
    assert torch.targets("objects/p._a/**/made.o") == {"sm_90": 1}
    assert torch.targets("lib/p/_a*") == {"sm_75": 3, "sm_90": 4, "sm_90a": 1}
    assert torch.targets("lib/p/_b*") == {"sm_75": 1}
    assert torch.targets("lib/p/_torch*") == {"sm_75": 1, "sm_90": 1}

    assert compiled(torch.build(TORCH_CUDA_ARCH_LIST="7.5;9.0")) == []
    (torch.folder / "csrc/core.cu").touch()
    assert compiled(torch.build(TORCH_CUDA_ARCH_LIST="7.5;9.0")) == ["core.cu"]

    # A spelling that PyTorch refuses. hopper.cu is still listed in setup.py, and is dropped with its group.
    torch.project()
    assert "hopper" in torch.build(TORCH_CUDA_ARCH_LIST="T4, sm_80")
    assert torch.targets("lib/p/_a*") == {"sm_75": 3, "sm_80": 4}


def test_without_ninja(torch):
    torch.project(command="BuildExtension.with_options(use_ninja=False)")
    torch.build()
    assert not list(torch.folder.glob("**/build.ninja"))
    assert torch.targets("lib/p/_a*") == {"sm_75": 3, "sm_90": 4, "sm_90a": 1}


def test_device_linking(torch):
    torch.project("[CUDAExtension('p._b', dlink=True, extra_compile_args={'nvcc': ['-dc']})]")
    torch.build()
    assert torch.targets("lib/p/_b*") == {"sm_75": 1}


@pytest.mark.parametrize(
    ("extensions", "env", "cause"),
    [
        ("[CUDAExtension('p._a', extra_compile_args={'nvcc': ['-gencode=x']})]", {}, "remove it"),
        ("[CUDAExtension('p._c')]", {}, '"_a", "_b"'),
        ("[CUDAExtension('p._a'), CUDAExtension('q._a')]", {}, "both get every kernel"),
        ("[CUDAExtension('p._a')]", {"TORCH_CUDA_ARCH_LIST": "8.5"}, "`8.5` is not a GPU"),
    ],
)
def test_a_mistake_is_named_before_anything_is_compiled(tmp_path, extensions, env, cause):
    torch = Torch(RELEASES[-1], tmp_path)
    torch.project(extensions)
    log = torch.build(status=1, **env)
    assert cause in log and "Traceback" not in log and compiled(log) == []


def test_pytorchs_own_command_does_not_pass_in_silence(tmp_path):
    torch = Torch(RELEASES[-1], tmp_path)
    torch.project("[CUDAExtension('p._a', ['csrc/plain.cu'])]", "cpp_extension.BuildExtension")
    assert "needs-the-BuildExtension-of-cuarch" in torch.build(status=1, TORCH_CUDA_ARCH_LIST="8.0")


def test_the_example_builds_from_its_sdist_and_dispatches(torch):
    shutil.copytree(ROOT / "examples/extension", torch.folder / "source")
    torch.run("sh", "-c", "cd source && python setup.py -q sdist -d ..")
    (sdist,) = torch.folder.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert "warpsum-1.0/cuarch.toml" in archive.getnames()
    torch.run(
        torch.python, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--target", ".", sdist
    )
    script = "import warpsum as w; print(*(w.kernel_for(*gpu) for gpu in [(7, 5), (8, 9), (12, 0)]))"
    assert "shuffle redux redux" in torch.run(torch.python, "-c", script)
    assert torch.targets("warpsum/_C*") == {"sm_75": 1, "sm_80": 1, "sm_90": 1, "compute_90": 1}


FIND_CUARCH, FIND_TORCH = "find_package(cuarch REQUIRED)", "find_package(Torch REQUIRED)"
PROJECT = "project(p LANGUAGES CXX CUDA)"
ORDERS = {
    "cuarch-first": [PROJECT, FIND_CUARCH, FIND_TORCH],
    "torch-first": [PROJECT, FIND_TORCH, FIND_CUARCH],
    "torch-enables-cuda": ["project(p LANGUAGES CXX)", FIND_CUARCH, FIND_TORCH],
    "init": [FIND_CUARCH, "cuarch_init()", PROJECT, FIND_TORCH],
    "init-after-project": ["project(p LANGUAGES CXX)", FIND_CUARCH, "cuarch_init()", FIND_TORCH],
}


def configure(torch, order, *flags, **env):
    """The targets on each source's command line."""
    lines = ["cmake_minimum_required(VERSION 3.25)", *ORDERS[order]]
    lines += ["add_library(a SHARED csrc/host.cpp)", "cuarch_add_kernels(a MODULE _a)"]
    lines += ["add_library(plain SHARED csrc/plain.cu)"]
    lines += [f"target_link_libraries({name} PRIVATE ${{TORCH_LIBRARIES}})" for name in ("a", "plain")]
    write(torch.folder, SOURCES | {"CMakeLists.txt": "\n".join(lines)})
    (package,) = torch.python.parents[1].glob("lib/*/site-packages/torch")
    flags += (f"-DCMAKE_PREFIX_PATH={package};{PREFIX}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    torch.run("cmake", "-GNinja", "-Bbuild", *flags, **env)
    commands = json.loads((torch.folder / "build/compile_commands.json").read_text())
    codes = {os.path.basename(one["file"]): re.findall(r",code=(\S+)", one["command"]) for one in commands}
    return {name: sorted(re.findall(r"(?:sm|compute)_\w+", " ".join(found))) for name, found in codes.items()}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("given_as", ["variable", "environment"])
def test_cmake_targets_have_none_of_torchs_flags(torch, order, given_as):
    if given_as == "variable":
        found = configure(torch, order, "-DTORCH_CUDA_ARCH_LIST=8.0;9.0")
    else:
        found = configure(torch, order, TORCH_CUDA_ARCH_LIST="8.0 9.0")
    assert found["core.cu"] == ["sm_80", "sm_90"]
    assert found["hopper.cu"] == ["sm_90a"]
    assert found["plain.cu"] == ["sm_80", "sm_90"]


@pytest.mark.parametrize("order", ["init", "init-after-project"])
def test_after_cuarch_init_torch_lets_any_spelling_through(torch, order):
    newest = ["sm_120f"] if torch.python.parts[-3] == "2.11" else []
    assert configure(torch, order, TORCH_CUDA_ARCH_LIST="8.0,9.0,12.0f")["core.cu"] == [
        *newest,
        "sm_80",
        "sm_90",
    ]
    assert configure(torch, order, "-DTORCH_CUDA_ARCH_LIST=H100, 12.0f")["core.cu"] == [*newest, "sm_90"]
    torch.run("cmake", "--build", "build", "--target", "a")
    assert torch.targets("build/liba.so") == dict.fromkeys([*newest, "sm_90"], 2) | {"sm_90a": 1}


@pytest.mark.parametrize("order", ["torch-first", "init"])
def test_with_no_list_the_manifest_wins_over_torchs_guess(torch, order):
    assert configure(torch, order)["core.cu"] == ["sm_75", "sm_90"]
    assert configure(torch, order)["core.cu"] == ["sm_75", "sm_90"], "and again, with what Torch cached"
