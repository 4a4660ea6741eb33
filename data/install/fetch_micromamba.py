"""Usage: python fetch_micromamba.py FOLDER

Installs conda-forge's micromamba there. py-rattler, which must be on PYTHONPATH, checks its hash.
"""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def main(folder: Path) -> None:
    gateway = rattler.Gateway(cache_dir=Path(__file__).with_name("index"))
    records = await rattler.solve(
        ["conda-forge"], ["micromamba 2.*"], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(
        records, folder, cache_dir=Path(__file__).with_name("packages"), show_progress=False
    )


asyncio.run(main(Path(sys.argv[1])))
# Its threads are still there, and can crash Python as that shuts down.
os._exit(0)
