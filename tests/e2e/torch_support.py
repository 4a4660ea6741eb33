"""The PyTorch environments that scripts/torch-envs makes."""

import os
from pathlib import Path

import pytest
from support import ROOT

ENVS = Path(os.environ.get("CUARCH_TEST_TORCH", ROOT / "build/torch")).resolve()
RELEASES = ("2.7", "2.11")


def torch_python(release):
    if not (ENVS / release / ".complete").exists():
        pytest.skip(f"not installed: scripts/torch-envs {ENVS} {release}")
    return ENVS / release / "bin/python"


def torch_environment(release):
    """Variables for building with a release and this checkout's cuarch, or None if it is not installed.

    PATH holds only the folder to put in front.
    """
    if not (ENVS / release / ".complete").exists():
        return None
    return {
        "PATH": ENVS / release / "bin",
        "CUDA_HOME": ENVS / release / "cuda",
        "CUDACXX": ENVS / release / "cuda/bin/nvcc",
        # Or Torch's CMake package would take the libraries of a toolkit on PATH.
        "CMAKE_LIBRARY_PATH": ENVS / release / "cuda/lib",
        "PYTHONPATH": ROOT / "python",
    }
