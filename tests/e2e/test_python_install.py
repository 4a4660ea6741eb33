"""Each way to install, used from outside the checkout. The slow ones compile cuarch."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import PREFIX, ROOT, nvcc, run, write

PROJECT = {
    "cuarch.toml": '[project]\narchs = "8.0"\n[kernels.k]\nsources = "k.cu"\n',
    "k.cu": "__global__ void k() {}\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.25)
        project(k LANGUAGES CUDA)
        find_package(cuarch 0.1 REQUIRED)
        add_library(k SHARED)
        cuarch_add_kernels(k)
        install(TARGETS k DESTINATION k)
        """,
    "pyproject.toml": """[build-system]
        requires = ["scikit-build-core", "cuarch"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "k"
        version = "1"
        """,
}
WITHOUT_LIBRARIES = ["-DCMAKE_FIND_ROOT_PATH=/nonexistent", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]


def only(*folders):
    """An environment in which the build tree's cuarch can't be found."""
    rest = [path for path in os.environ["PATH"].split(":") if not Path(path, "cuarch").exists()]
    return {"PATH": ":".join([*map(str, folders), *rest]), "CUDACXX": nvcc("12.8")}


def use(folder, bin_folder, cmake_flags=""):
    script = f"cuarch plan && cmake -GNinja -Bb {cmake_flags} && cmake --build b"
    script += " && cuarch audit b/libk.so --gpu A100"
    assert (bin_folder / "cuarch").read_bytes()[:4] == b"\x7fELF"
    output = run("sh", "-c", script, cwd=write(folder / "project", PROJECT), env=only(bin_folder)).stdout
    assert "sm_80" in output.rpartition("Linking")[2]


def venv(folder, *packages):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", *packages, timeout=3600)
    return folder / "venv/bin"


def test_cmake_install_gives_the_program_and_the_package_alone(tmp_path):
    run("cmake", "--install", PREFIX, "--prefix", tmp_path / "before")
    prefix = (tmp_path / "before").rename(tmp_path / "moved")
    files = [path.relative_to(prefix) for path in prefix.rglob("*") if path.is_file()]
    assert [str(path) for path in files if path.suffix != ".cmake"] == ["bin/cuarch"]
    use(tmp_path, prefix / "bin")


def test_a_missing_library_names_its_packages(tmp_path):
    done = run("cmake", "-GNinja", ROOT, *WITHOUT_LIBRARIES, cwd=tmp_path, status=1)
    assert "libcli11-dev" in done.stderr and "conda-forge" in done.stderr


def test_the_build_fetches_what_is_missing_and_checks_it(tmp_path):
    def configure(folder, status):
        flags = ["-DCUARCH_LIBRARIES=auto", f"-DCUARCH_DOWNLOADS={tmp_path / 'downloads'}"]
        # An empty value means "not found", and is not looked for again.
        flags += [f"-DPython_EXECUTABLE={sys.executable}", "-DCUARCH_json_HEADERS=", "-DCUARCH_lz4_HEADERS="]
        return run("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path / folder, *flags, status=status)

    configure("first", 0)
    fetched = sorted((tmp_path / "downloads").iterdir())
    assert [path.name.split("-")[0] for path in fetched] == ["lz4", "nlohmann_json"]
    run("ninja", "-C", tmp_path / "first", "cuarch_library_lz4_code")
    assert list((tmp_path / "first/fetched").glob("*/include/nlohmann/json.hpp"))

    fetched[0].write_bytes(fetched[0].read_bytes() + b"!")
    assert "SHA-256" in configure("second", 1).stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if built := os.environ.get("CUARCH_TEST_WHEEL"):
        return Path(built).resolve()
    output = run(ROOT / "scripts/wheel", tmp_path_factory.mktemp("dist"), timeout=3600).stdout
    return Path(output.splitlines()[-1])


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "-o", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture
def git_url():
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
def test_the_wheel_is_small_and_needs_only_glibc(wheel, tmp_path):
    assert re.fullmatch(r"cuarch-[\d.]+-py3-none-manylinux_2_28_\w+\.whl", wheel.name)
    assert wheel.stat().st_size < 5_000_000
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        (program,) = [name for name in names if name.endswith("/bin/cuarch")]
        dynamic = run("readelf", "-dV", archive.extract(program, tmp_path)).stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert needed and all(re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name) for name in needed)
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", dynamic)) <= 28
    assert "RPATH" not in dynamic and "RUNPATH" not in dynamic
    licensed = {name.split("/")[3] for name in names if "/licenses/third-party/" in name}
    assert licensed >= {"archive", "cli11", "fmt", "isal", "json", "lz4", "md", "toml", "zstd"}
    assert "cuarch/py.typed" in names


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git_url"])
def test_pip_install(source, request, tmp_path):
    bin_folder = venv(tmp_path, request.getfixturevalue(source))
    use(tmp_path, bin_folder)
    script = "import cuarch; print(cuarch.program(), *cuarch.plan().kernels['k'].targets)"
    output = run(bin_folder / "python", "-c", script, cwd=tmp_path / "project", env=only()).stdout
    assert output == f"{bin_folder / 'cuarch'} sm_80\n"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "sdist", "git_url"])
def test_uv_tool_install(source, request, tmp_path):
    places = {
        "UV_TOOL_DIR": tmp_path / "tools",
        "UV_TOOL_BIN_DIR": tmp_path / "bin",
        "UV_PYTHON": sys.executable,
    }
    run(
        sys.executable,
        "-m",
        "uv",
        "tool",
        "install",
        request.getfixturevalue(source),
        env=places,
        timeout=3600,
    )
    use(tmp_path, tmp_path / "bin", '-Dcuarch_DIR="$(cuarch cmake-dir)"')


@pytest.mark.slow
@pytest.mark.parametrize("isolated", [True, False])
def test_scikit_build_core_finds_the_package_with_no_path(wheel, tmp_path, isolated):
    bin_folder = venv(tmp_path, wheel, "scikit-build-core") if not isolated else venv(tmp_path, "pip")
    flags = ["--find-links", shutil.copy(wheel, tmp_path)] if isolated else ["--no-build-isolation"]
    run(bin_folder / "pip", "wheel", *flags, ".", cwd=write(tmp_path / "project", PROJECT), env=only())
    assert "sm_80" in run("cuarch", "audit", *tmp_path.glob("project/k-*.whl"), "--gpu", "A100").stdout
