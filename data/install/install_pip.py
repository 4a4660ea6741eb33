"""Finds pip for a Python that has none installed. As a script, it is that pip."""

from __future__ import annotations

import importlib.util
import runpy
import sys
import sysconfig
from pathlib import Path


def has_pip() -> bool:
    """An environment that uv made has no pip, but Python brings one along. Debian keeps that apart."""
    if importlib.util.find_spec("pip") is None:
        bundled = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
        for folder in (bundled, Path("/usr/share/python-wheels")):
            sys.path += [str(wheel) for wheel in folder.glob("pip-*.whl")]
    return importlib.util.find_spec("pip") is not None


if __name__ == "__main__":
    if not has_pip():
        sys.exit(f"{sys.executable} has no pip")
    runpy.run_module("pip", run_name="__main__")
