"""Builds of examples/scaled_mm: its variants, some that are wrong on purpose, and its wheel.

They stay in build/scaled_mm/NAME, and are brought up to date when a test asks for one. For a machine that has
the GPU but not the toolkits, copy them to a folder there and name it in CUARCH_TEST_SCALED_MM.
"""

import fcntl
import functools
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from support import PREFIX, ROOT, nvcc, run, toolkit

EXAMPLE = ROOT / "examples/scaled_mm"
PREBUILT = os.environ.get("CUARCH_TEST_SCALED_MM")
BUILDS = ROOT / "build/scaled_mm"
JOBS = os.environ.get("JOBS", str(os.cpu_count()))


@dataclass
class Recipe:
    cuda: str
    env: dict
    edits: dict = field(default_factory=dict)  # to the manifest's text


VARIANTS = {"cu118": "11.8", "cu126": "12.6", "cu128": "12.8", "cu130": "13.0"}
ONLY_C2X = {"CUARCH_ARCHS": "9.0", "SCALED_MM_C3X": "off"}
RECIPES = {name: Recipe(cuda, {"CUARCH_VARIANT": name}) for name, cuda in VARIANTS.items()} | {
    "no-hopper": Recipe("13.0", {"CUARCH_ARCHS": "8.9"}),
    "new-ptx": Recipe("13.2", {"CUARCH_ARCHS": "10.0"}),
    "plain-sm90": Recipe("13.0", {"CUARCH_ARCHS": "9.0"}, {'"9.0a"': '"9.0"'}),
    # As PTX, Turing's main loop can be tested on any newer GPU.
    "turing-ptx": Recipe("11.8", {"CUARCH_ARCHS": "compute_75"}),
    "c2x-sm90": Recipe("13.0", ONLY_C2X, {"9.0+PTX": "9.0"}),
    "c2x-sm90a": Recipe("13.0", ONLY_C2X, {"9.0+PTX": "9.0a"}),
}


def edited_copy(folder, edits):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build", "dist"))
    manifest = (EXAMPLE / "cuarch.toml").read_text()
    for old, new in edits.items():
        assert old in manifest
        manifest = manifest.replace(old, new)
    (folder / "cuarch.toml").write_text(manifest)
    return folder


def build_environment(recipe):
    launcher = {"CMAKE_CUDA_COMPILER_LAUNCHER": "ccache"} if shutil.which("ccache") else {}
    return (
        recipe.env
        | launcher
        | {
            "CUDACXX": nvcc(recipe.cuda),
            "CMAKE_PREFIX_PATH": os.pathsep.join(map(str, (PREFIX, toolkit("cutlass-3.8.0")))),
            "CMAKE_GENERATOR": "Ninja",
            "CMAKE_BUILD_PARALLEL_LEVEL": JOBS,
        }
    )


@functools.cache
def build(name):
    """The folder with that build's libscaled_mm.so and scaled_mm_test."""
    if PREBUILT and Path(PREBUILT, name).is_dir():
        return Path(PREBUILT, name).resolve()
    folder, recipe = BUILDS / name, RECIPES[name]
    env = build_environment(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests may run in several processes
        source = edited_copy(folder / "source", recipe.edits) if recipe.edits else EXAMPLE
        run("cmake", "-S", source, "-B", folder, env=env)
        run("cmake", "--build", folder, env=env, timeout=3000)
    return folder


def library(name):
    return build(name) / "libscaled_mm.so"


def program(name, *args, **options):
    return run(build(name) / "scaled_mm_test", *args, **options)


def wheel(variant, python, folder):
    """Builds the wheel against the PyTorch of that interpreter, and installs it in `folder`/site."""
    options = ("--no-deps", "--no-index", "--no-build-isolation")
    env = build_environment(RECIPES[variant]) | {"SKBUILD_BUILD_DIR": BUILDS / f"wheel-{variant}"}
    run(python, "-m", "pip", "wheel", *options, "--wheel-dir", folder, EXAMPLE, env=env, timeout=3000)
    (path,) = folder.glob("*.whl")
    run(python, "-m", "pip", "install", *options, "--target", folder / "site", path)
    return path


def operator_tests(python, folder, test_class, env=None):
    """Runs a class of the example's own tests on the wheel that `wheel` installed."""
    env = {"PYTHONPATH": folder / "site"} | (env or {})
    return run(python, EXAMPLE / "test/test_operator.py", test_class, env=env).stderr
