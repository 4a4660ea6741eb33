"""Usage: python fetch_torch.py VERSION|WHEEL FOLDER [headers]

Unpacks the build files of a PyTorch wheel, and its headers if they are asked for. pip's own finder says which
file of an index that is, and only the parts that are needed are fetched.
"""

from __future__ import annotations

import platform
import re
import sys
import tempfile
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path
from typing import Any

from install_pip import has_pip

BUILD_FILES = re.compile(
    r"torch/(share/cmake/.*\.cmake|version\.py|torch_version\.py|_appdirs\.py|_vendor/packaging/\w+\.py"
    r"|utils/(cpp_extension|_cpp_extension_versioner|file_baton)\.py"
    r"|include/torch/(csrc/api/include/torch|headeronly)/version\.h)"
)
# The files are the same for every Python, so a release that has no wheel for this one will do too.
OTHER_PYTHONS = ("3.12.0", "3.10.0", "3.14.0", "3.8.0")


def open_release(version: str, read_ahead: int) -> Any:
    if not has_pip():
        sys.exit(f"{sys.executable} has no pip")
    from install_index import Index
    from install_remote import RemoteFile
    from install_target import Target
    from pip._vendor.packaging.specifiers import SpecifierSet

    wanted = SpecifierSet(f"=={version}.*" if re.fullmatch(r"\d+(\.\d+)?", version) else f"=={version}")
    for python in (platform.python_version(), *OTHER_PYTHONS):
        target = Target("x86_64", python)
        index = Index(Path.cwd(), target)
        files = [
            file for file in index.files_of("torch") if re.fullmatch(r"cu\d.*", file.version.local or "cu0")
        ]
        for download in index.releases("torch", files, wanted, {}):
            if download.is_wheel and download.url.startswith("file:"):
                return Path(urllib.request.url2pathname(urllib.parse.urlsplit(download.url).path))
            if download.is_wheel:
                return in_parts_or_whole(RemoteFile(download, lambda own=index: own, int, read_ahead))  # type: ignore[misc]
    sys.exit(
        index.complaints.messages[0]
        if index.complaints.messages
        else "pip's index has no Linux wheel of that version for CUDA"
    )


def in_parts_or_whole(remote: Any) -> Any:
    if remote.seekable():
        return remote
    whole = tempfile.TemporaryFile()  # noqa: SIM115
    whole.writelines(remote.chunks())
    return whole


def main(wanted: str, folder: Path, wants_headers: bool) -> None:
    is_wheel = wanted.lower().endswith(".whl")
    source = Path(wanted) if is_wheel else open_release(wanted, 1 << (21 if wants_headers else 17))
    with zipfile.ZipFile(source) as wheel:
        # In the order of the file, so that neighbours share a request.
        members = sorted(wheel.infolist(), key=lambda member: member.header_offset)
        names = [member.filename for member in members]
        if "torch/lib/libtorch_cuda.so" not in names:
            sys.exit("that wheel is not a PyTorch for CUDA on Linux")
        for name in names:
            if BUILD_FILES.fullmatch(name) or (wants_headers and name.startswith("torch/include/")):
                wheel.extract(name, folder)
    libraries = [Path(name).name for name in names if re.fullmatch(r"torch/lib/[\w.-]+\.so", name)]
    (folder / "libraries").write_text("\n".join(libraries))
    (folder / "torch/include/torch/csrc/api/include").mkdir(parents=True, exist_ok=True)
    version = re.findall(r"(?m)^__version__ = ['\"]([^+'\"]+)", (folder / "torch/version.py").read_text())
    (folder / "version").write_text(version[0])


try:
    main(sys.argv[1], Path(sys.argv[2]), "headers" in sys.argv[3:])
except Exception as error:
    sys.exit(str(error.args[0] if type(error).__name__ == "Problem" else error))
