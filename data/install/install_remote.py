"""A file on a server or on disk, whole or in parts. Nothing of it is written anywhere."""

from __future__ import annotations

import io
import re
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

from install_target import Download, Problem

BLOCK_BYTES = 1 << 16
CHUNK_BYTES = 1 << 19
HINT = "cuarch uses pip's settings for proxies, certificates and credentials, and uv's credentials"


class RemoteFile(io.RawIOBase):
    """Opening it asks for one part. A server without parts answers with all, which chunks() then gives."""

    def __init__(
        self,
        download: Download,
        connect: Callable[[], Any],
        count: Callable[[int], object],
        read_ahead: int = BLOCK_BYTES,
    ) -> None:
        self.read_ahead = read_ahead
        self.url = download.url
        self.connect = connect
        self.count = count
        self.position = 0
        self.parts: list[tuple[int, bytes]] = []
        self.whole: Any = None
        self.size = download.size
        if self.url.startswith("file:"):
            return
        first = max(0, download.size - BLOCK_BYTES)
        response = self.request(first, first + BLOCK_BYTES)
        total = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
        if response.status_code == 206 and total:
            self.size = int(total[1])
            self.parts.append(
                (first, b"".join(self.between(first, min(first + BLOCK_BYTES, self.size), response)))
            )
        elif response.status_code == 200:
            self.size = int(response.headers.get("Content-Length", 0))
            self.whole = response

    def request(self, first: int, end: int | None) -> Any:
        headers = {"Accept-Encoding": "identity"}
        if first or end:
            headers["Range"] = f"bytes={first}-{end - 1 if end else ''}"
        session = self.connect().session
        try:
            response = session.get(self.url, headers=headers, stream=True)
        except Exception as error:  # which kinds depends on the version of pip
            raise Problem(f"cannot fetch {self.url}: {error}", HINT) from None
        # 416 is for a file that is shorter than the lock file says, which its hash will show.
        if response.status_code not in (200, 206, 416):
            hint = (
                "it may have been deleted from the index: lock again" if response.status_code == 404 else HINT
            )
            raise Problem(f"cannot fetch {self.url}: {response.status_code} {response.reason}", hint)
        return response

    def between(self, first: int, end: int | None, response: Any = None) -> Iterator[bytes]:
        """A transfer that breaks off is taken up again, as often as pip would retry."""
        cause: object = "the server's answer ends early"
        for _ in range(self.connect().options.retries + 1):
            with response or self.request(first, end) as answer:
                response = None
                position = first if answer.status_code == 206 else 0
                length = answer.headers.get("Content-Length")
                stop = end or (position + int(length) if length else None)
                while True:
                    try:
                        chunk = answer.raw.read(CHUNK_BYTES)
                    except Exception as error:
                        cause = error
                        break
                    self.count(len(chunk))
                    new = chunk[max(0, first - position) : stop and max(0, stop - position)]
                    position += len(chunk)
                    first += len(new)
                    yield new
                    if first == stop or (not chunk and stop is None):
                        return
                    if not chunk:
                        break
        raise Problem(f"the download of {self.url} broke off: {cause}", "try again; what was read is cached")

    def is_at_hand(self) -> bool:
        return bool(self.parts) and len(self.parts[0][1]) == self.size

    def chunks(self) -> Iterator[bytes]:
        if self.is_at_hand():
            yield self.parts[0][1]
        elif self.url.startswith("file:"):
            path = urllib.request.url2pathname(urllib.parse.urlsplit(self.url).path)
            try:
                with open(path, "rb") as file:
                    yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            except OSError as error:
                raise Problem(
                    f"cannot read `{path}`: {error.strerror}", "check the path, or lock again"
                ) from None
        else:
            yield from self.between(0, None, self.whole)

    def seekable(self) -> bool:
        return bool(self.parts)

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, (0, self.position, self.size)[whence] + offset)
        return self.position

    def read(self, size: int = -1) -> bytes:
        start = self.position
        self.position = end = self.size if size < 0 else min(self.size, start + size)
        for first, part in self.parts:
            if first <= start and end <= first + len(part):
                return part[start - first : end - first]
        first = max(0, min(start, self.size - BLOCK_BYTES))
        part = b"".join(self.between(first, min(self.size, max(end, first + self.read_ahead))))
        self.parts.append((first, part))
        return part[start - first : end - first]
