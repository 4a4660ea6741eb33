"""Usage: python install_main.py REQUEST.json

Answers one request of cuarch about packages and indexes, as JSON. src/install/installer.h has the requests.
Which files an installer would take is worked out here, with pip's own code. cuarch says what is in them.
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
import sys
import threading
from pathlib import Path
from typing import Any

from install_pip import has_pip


def finish(answer: dict[str, Any]) -> None:
    """Without waiting for the downloads that other threads are in."""
    print(json.dumps(answer), flush=True)
    os._exit(0)


if not has_pip():
    finish({"error": f"{sys.executable} has no pip", "hint": "install it, or use `uv run --with pip cuarch`"})

import install_locks  # noqa: E402
from install_reader import Reader  # noqa: E402
from install_target import Download, Problem, Target, choose_python  # noqa: E402


class Job:
    """pip takes long to import, so the modules that need it are imported only when the cache can't answer."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.folder = Path(request["folder"])
        self.lock = install_locks.parse_toml(request["lock"]) if "lock" in request else {}
        python = choose_python(
            request["python"] or self.pinned_python(), self.lock.get("requires-python", "")
        )
        self.target = Target(request["platform"], python)
        self.reader = Reader(request["program"], Path(request["cache"]), self.connect)
        self.index: Any = None
        self.connecting = threading.Lock()

    def pinned_python(self) -> str:
        file = self.folder / ".python-version"
        pinned = (
            re.search(r"(?m)^[^#\n]*?(3\.\d+)", file.read_text(errors="replace")) if file.is_file() else None
        )
        return pinned[1] if pinned else ""

    def connect(self) -> Any:
        from install_index import Index

        with self.connecting:
            self.index = self.index or Index(self.folder, self.target)
        return self.index

    def select(self) -> install_locks.Selection:
        request = self.request
        if "requirements" in request:
            from install_resolver import resolve

            return install_locks.Selection(
                resolve(request["requirements"], self.connect(), self.reader, self.target)
            )
        if "downloads" in request:
            return install_locks.Selection([Download(**download) for download in request["downloads"]])
        read = install_locks.read_pylock if "lock-version" in self.lock else install_locks.read_uv_lock
        try:
            return read(self.lock, self.folder, self.target, request["extras"], request["groups"])
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            what = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise Problem(f"the lock file is damaged: {what}", "lock again") from None

    def releases(self) -> list[Download]:
        from pip._vendor.packaging.requirements import InvalidRequirement, Requirement
        from pip._vendor.packaging.utils import canonicalize_name

        text = self.request["releases"]
        try:
            wanted = Requirement(text)
        except InvalidRequirement:
            raise Problem(
                f"`{text}` is not a package's name", "write it as in `vllm` or `'vllm<0.11'`"
            ) from None
        name = canonicalize_name(wanted.name)
        index = self.connect()
        found = index.releases(name, index.files_of(name), wanted.specifier, {})
        if not found:
            raise index.not_found(text, self.target)
        return list(found)

    def run(self) -> dict[str, Any]:
        if "releases" in self.request:
            selection = install_locks.Selection(self.releases())
            summaries: list[Any] = [{}] * len(selection.downloads)
        else:
            selection = self.select()
            may_sample = self.request.get("may_sample", False)
            summaries = self.reader.read_all(selection.downloads, may_sample) if selection.downloads else []
        complaints = self.index.complaints.messages if self.index else []
        return {
            "python": self.target.series,
            "packages": [
                {"download": dataclasses.asdict(download), "is_wheel": download.is_wheel, "summary": summary}
                for download, summary in zip(selection.downloads, summaries)
            ],
            "left_out": selection.left_out,
            # PyTorch's index answers 403 for a package that it does not have.
            "complaints": [message for message in complaints if "403" not in message.split()],
            "fetched": self.reader.progress.fetched,
        }


try:
    finish(Job(json.loads(Path(sys.argv[1]).read_bytes())).run())
except Problem as problem:
    finish({"error": problem.args[0], "hint": problem.args[1]})
except Exception as error:
    # pip's own errors are about the user's files and settings, as are those of its parsers.
    is_about_input = type(error).__module__.startswith(("pip.", "toml"))
    hint = (
        "mend that first"
        if is_about_input
        else "if pip can install this, it is a bug in cuarch: please report it"
    )
    finish({"error": str(error) if is_about_input else repr(error), "hint": hint})
