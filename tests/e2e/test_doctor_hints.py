"""Each case makes a real tool fail, hands its output to the doctor, and does what the hint says."""

import os
import re
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from doctor_support import H100
from support import PROGRAM, cuarch_json, run, toolkit, write

KERNEL = {"k.cu": "__global__ void k() {}"}
CALLER = {
    "k.cu": "__device__ int f();\n__global__ void k(int* p) { *p = f(); }\nint main() {}",
    "f.cu": "__device__ int f() { return 1; }",
}
RUNTIME = {"m.c": "int cudaFree(void*);\nint main() { return cudaFree(0); }"}
DRIVER = {"m.c": "int cuInit(int);\nint main() { return cuInit(0); }"}
PROJECT = "cmake_minimum_required(VERSION 3.25)\nproject(p CXX CUDA)\nadd_library(p k.cu)\n"
CMAKE = KERNEL | {"CMakeLists.txt": PROJECT}


@dataclass
class Case:
    """`command` fails without its `{}`. It, or else `then`, works with what `advice` finds in the hint."""

    command: str
    advice: str
    files: dict[str, str] = field(default_factory=lambda: KERNEL)
    then: str = ""
    cuda: str = "12.8"


COMPILERS = {
    "host flag": Case("nvcc -fPIC -E k.cu", "`(-Xcompiler.*?)`", then="nvcc {} -E k.cu"),
    "host compiler": Case("nvcc -ccbin g++-12 -E k.cu", "`(-ccbin.*?)`", then="nvcc {} -E k.cu", cuda="11.8"),
    "other code": Case(
        "nvcc -gencode=arch=compute_90a,code=sm_100 -E k.cu", "`(-gencode.*?)`", then="nvcc {} -E k.cu"
    ),
    "no code": Case("nvcc -gencode=arch=compute_80 -E k.cu", "`(-gencode.*?)`", then="nvcc {} -E k.cu"),
    "dotted target": Case("nvcc -arch=sm_8.6 -E k.cu", "`(sm_.*?)`", then="nvcc -arch={} -E k.cu"),
    "suffix": Case(
        "nvcc -arch=sm_90 -cubin k.cu",
        "`(-gencode.*?)`",
        {"k.cu": '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }'},
        "nvcc {} -cubin k.cu",
    ),
    "guard": Case(
        "nvcc -arch=sm_60 -cubin k.cu",
        "`(#if .*?)`",
        {"k.cu": "__global__ void k(int* p) { *p = __dp4a(1, 1, 1); }"},
        "(echo '{}'; cat k.cu; echo; echo '#endif') > g.cu; nvcc -arch=sm_60 -cubin g.cu",
    ),
    "separate compilation": Case("nvcc {} -cubin k.cu", "`(-rdc.*?)`", CALLER),
    "header of CCCL": Case(
        "echo '#include <cuda/std/version>' | g++ -xc++ -E {} -",
        r"(\$CUDA_HOME/include/cccl)",
        then="echo '#include <cuda/std/version>' | g++ -xc++ -E -I{} -",
        cuda="13.0",
    ),
    "standard": Case(
        "nvcc -std=c++14 -E k.cu",
        "`(-std.*?)`",
        {"k.cu": "#include <thrust/version.h>\n#include <thrust/detail/config.h>"},
        "nvcc {} -E k.cu",
        "13.0",
    ),
    "runtime": Case("gcc m.c -L$CUDA_HOME/lib {}", "`(-l.*?)`", RUNTIME),
    "link path": Case(
        "gcc -c m.c; LIBRARY_PATH={} gcc --sysroot=/none -nostdlib -shared m.o -lcudadevrt",
        r"`(\$CONDA_PREFIX/lib)`",
        RUNTIME,
    ),
    "no driver to link with": Case(
        "mkdir -p s; echo 'int cuInit;' | gcc -xc -shared -Wl,-soname,libcuda.so.1 - -o s/libcuda.so\n"
        "gcc -shared -fPIC -Dmain=start m.c -Ls -lcuda -o libops.so\n"
        "echo 'int start(); int main() { start(); }' | gcc -xc - -L. -lops {}",
        "`(-Wl.*?)`",
        DRIVER,
    ),
    "link to the driver": Case(
        "mkdir -p d; echo 'int cuInit;' | gcc -xc -shared - -o d/libcuda.so.1\n"
        'ldconfig() { echo "\tlibcuda.so.1 (libc6,x86-64) => $PWD/d/libcuda.so.1"; }\n'
        f"{{}}\nLD_LIBRARY_PATH=. {sys.executable} -c 'import ctypes; ctypes.CDLL(\"libcuda.so\")'",
        "`(ln .*?)`",
    ),
    "hidden library": Case(
        "mkdir -p old new; echo 'int a;' | gcc -xc -shared - -o old/libnccl.so.2\n"
        "echo 'int ncclInit() {return 0;}' | gcc -xc -shared -Wl,-soname,libnccl.so.2 - -o new/libnccl.so.2\n"
        "echo 'int ncclInit(); int main() {return ncclInit();}' | "
        "gcc -xc - -xnone new/* -Wl,-rpath,$PWD/new\n"
        "export LD_LIBRARY_PATH=old; {} ./a.out",
        "`(env -u.*?)`",
    ),
    "quotes": Case("export TORCH_CUDA_ARCH_LIST=8.0;9.0", "`(TORCH_CUDA.*?)`", then="export {}"),
    "word for GPUs": Case("nvcc -arch=compute_all -E k.cu", "`(cuarch archs.*?)`", then="{} --cuda 12.8"),
    "unknown spelling": Case(
        "nvcc -arch=ampere -E k.cu", "`(cuarch archs) LIST`", then="{} ampere --to cmake"
    ),
}

SLOW = {
    "device link": Case(
        "nvcc -rdc=true -c k.cu f.cu; g++ k.o f.o -L$CUDA_HOME/lib -lcudart",
        "`(nvcc -dlink)`",
        CALLER,
        "{} k.o f.o -o link.o; g++ k.o f.o link.o -L$CUDA_HOME/lib -lcudart",
    ),
    "no GPU found": Case("nvcc -arch=compute_ -E k.cu", "`(-DCMAKE_CUDA.*?)`", CMAKE, "cmake . {}"),
    "dotted list": Case("cmake . -DCMAKE_CUDA_ARCHITECTURES=8.6 {}", "`(-DCMAKE_CUDA.*?)`", CMAKE),
    "empty list": Case("cmake . -DCMAKE_CUDA_ARCHITECTURES= {}", "`(-DCMAKE_CUDA.*?)`", CMAKE),
    "CMake's host compiler": Case(
        "CUDAHOSTCXX=g++-12 cmake .", "`(CUDAHOSTCXX.*?)`", CMAKE, "{} cmake --fresh .", "11.8"
    ),
    "flag of nvcc": Case(
        "echo 'add_compile_options(--use_fast_math)' > o.cmake; "
        "cmake . -DCMAKE_PROJECT_INCLUDE=o.cmake; make",
        r"`(\$<.*?)FLAG>`",
        CMAKE | {"CMakeLists.txt": PROJECT + "add_library(h h.cpp)", "h.cpp": ""},
        "echo 'add_compile_options({}--use_fast_math>)' > o.cmake; make",
    ),
    "FindCUDA": Case(
        "echo '{}' > p.cmake; cmake .",
        r"`(cmake_policy.*?)`",
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.27)\nproject(p C)\n"
            "include(p.cmake NO_POLICY_SCOPE)\nfind_package(CUDA REQUIRED)"
        },
        "echo '{}' > p.cmake; cmake . -DCUDA_TOOLKIT_ROOT_DIR=$CUDA_HOME",
    ),
    "CMake's library": Case(
        "echo 'target_link_libraries(m PRIVATE {})' > l.cmake; cmake .; make",
        "`(CUDA::.*?)`",
        RUNTIME
        | {
            "CMakeLists.txt": PROJECT + "find_package(CUDAToolkit)\nenable_language(C)\n"
            "add_executable(m m.c)\ninclude(l.cmake)"
        }
        | KERNEL,
    ),
}


def found(advice: str, document: dict) -> str:
    hints = "\n".join(finding["hint"] or "" for finding in document["findings"])
    match = re.search(advice, hints)
    assert match, document["findings"]
    return match[1]


@pytest.mark.parametrize("name", [*COMPILERS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_following_the_hint_works(name: str, tmp_path: Path) -> None:
    case = (COMPILERS | SLOW)[name]
    home = toolkit(case.cuda)
    folders = [home / "bin", toolkit("cmake-4.5.1") / "bin", Path(PROGRAM).parent, os.environ["PATH"]]
    env = {
        "PATH": ":".join(map(str, folders)),
        "CUDA_HOME": home / "targets/x86_64-linux" if (home / "targets").exists() else home,
        "CONDA_PREFIX": home,
    }
    write(tmp_path, case.files)
    failed = run("bash", "-ec", case.command.replace("{}", ""), cwd=tmp_path, env=env, status=None)
    assert failed.returncode != 0
    document = cuarch_json("doctor", "--log", "-", stdin=failed.stderr, status=None)
    mended = (case.then or case.command).replace("{}", found(case.advice, document))
    run("bash", "-ec", mended, cwd=tmp_path, env=env)


def wheel(
    folder: Path, name: str, version: str, files: dict[str, bytes] | None = None, needs: str = ""
) -> None:
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = (files or {}) | {
        f"{stem}.dist-info/METADATA": (metadata + (f"Requires-Dist: {needs}\n" if needs else "")).encode(),
        f"{stem}.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
        archive.writestr(record, "".join(f"{path},,\n" for path in [*files, record]))


def library(folder: Path, name: str, source: str, *flags: object) -> bytes:
    flags = (f"-Wl,-soname,{name},--no-as-needed", *flags)
    run("cc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", folder / name, *flags, stdin=source)
    return (folder / name).read_bytes()


@pytest.fixture(scope="module")
def index(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("index")
    nccl = "nvidia/nccl/lib/libnccl.so.2"
    wheel(folder, "nvidia-nccl-cu12", "2.20.0", {nccl: library(folder, "libnccl.so.2", "int ncclOld;")})
    wheel(folder, "nvidia-nccl-cu13", "2.28.0", {nccl: library(folder, "libnccl.so.2", "int ncclNew, b;")})
    wheel(folder, "nvidia-nccl-cu12", "2.27.0", {nccl: library(folder, "libnccl.so.2", "int ncclNew;")})
    source = "extern int ncclNew; int f() { return ncclNew; }"
    flags = (folder / "libnccl.so.2", "-Wl,-rpath,$ORIGIN/../nvidia/nccl/lib")
    module = library(folder, "_C.so", source, *flags)
    wheel(folder, "ops", "1.0+cu128", {"ops/_C.so": module}, "nvidia-nccl-cu12==2.27.0")
    wheel(folder, "loose", "1.0", {"loose/_C.so": module})
    for name, version in (("nvcc", "13.0.88"), ("nvcc", "13.2.1"), ("runtime", "13.0.96")):
        wheel(folder, f"nvidia-cuda-{name}", version)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "mistake",
    [
        "pip install --no-deps ops",
        "pip install ops; pip install --no-deps nvidia-nccl-cu12==2.20.0",
        "pip install loose nvidia-nccl-cu12==2.20.0",
        "pip install ops; rm env/lib/*/site-packages/nvidia/nccl/lib/*",
        "pip install ops; truncate -s 0 env/lib/*/site-packages/nvidia/nccl/lib/*",
        "pip install ops; pip install nvidia-nccl-cu13",
        "pip install nvidia-cuda-nvcc nvidia-cuda-runtime",
    ],
)
def test_following_the_pip_command_works(mistake: str, index: Path, tmp_path: Path) -> None:
    def shell(script: str) -> None:
        pip = f'pip() {{ {sys.executable} -m pip --python env/bin/python "$@"; }}\n'
        run("bash", "-ec", pip + script, cwd=tmp_path, env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index})

    def examine() -> dict:
        flags = ("--python", tmp_path / "env", *H100)
        return cuarch_json("doctor", *flags, status=None, env={"PATH": tmp_path})

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    shell(mistake)
    shell(found("`(pip .*?)`", examine()))
    assert [finding for finding in examine()["findings"] if finding["severity"] != "note"] == []
