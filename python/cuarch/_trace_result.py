"""The JSON of `cuarch trace` as values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ._results import Json, Result, Verdict, read_findings, read_verdicts


@dataclass(frozen=True)
class TracedSource:
    targets: tuple[str, ...]
    """Empty if the build named none."""
    rejected: tuple[str, ...]
    rejected_flags: tuple[str, ...]
    binaries: tuple[str, ...]
    generated: bool
    compiled: str | None = None
    """One of "ok", "failed" and "skipped", with `compile`."""


@dataclass(frozen=True)
class GpuChange:
    """The sources whose code one GPU has lost, has only as PTX or as a plain cubin now, and has gained."""

    lost: tuple[str, ...]
    to_ptx: tuple[str, ...]
    to_plain: tuple[str, ...]
    gained: tuple[str, ...]


@dataclass(frozen=True)
class TracedBuild:
    variant: str
    platform: str
    cuda: str
    nvcc: str
    torch: str | None
    archs: str | None
    command: str
    verdicts: Mapping[str, Verdict]
    sources: Mapping[str, TracedSource]
    hidden: tuple[str, ...]
    """The downloads that `offline` left out."""
    hidden_sources: Mapping[str, TracedSource]
    changes: Mapping[str, GpuChange]
    """By GPU, since the git ref `since`."""


@dataclass(frozen=True)
class Trace(Result):
    builds: tuple[TracedBuild, ...]
    verdicts: Mapping[str, Verdict]
    """For each GPU, the best of the builds' verdicts."""
    written: tuple[Path, ...]


def read_trace(document: Json) -> Trace:
    return Trace(
        findings=read_findings(document),
        json=document,
        builds=tuple(map(_read_build, document["builds"])),
        verdicts=read_verdicts(document),
        written=tuple(map(Path, document["written"])),
    )


def _read_build(build: Json) -> TracedBuild:
    return TracedBuild(
        variant=build["variant"],
        platform=build["platform"],
        cuda=build["cuda"],
        nvcc=build["nvcc"],
        torch=build["torch"],
        archs=build["archs"],
        command=build["command"],
        verdicts=read_verdicts(build),
        sources=_read_sources(build["sources"]),
        hidden=tuple(build["hidden"]),
        hidden_sources=_read_sources(build["hidden_sources"]),
        changes={
            gpu: GpuChange(
                lost=tuple(one["lost"]),
                to_ptx=tuple(one["to_ptx"]),
                to_plain=tuple(one["to_plain"]),
                gained=tuple(one["gained"]),
            )
            for gpu, one in build.get("changes", {}).items()
        },
    )


def _read_sources(sources: Json) -> dict[str, TracedSource]:
    return {
        path: TracedSource(
            targets=tuple(source["targets"]),
            rejected=tuple(source["rejected"]),
            rejected_flags=tuple(source["rejected_flags"]),
            binaries=tuple(source["binaries"]),
            generated=source["generated"],
            compiled=source.get("compiled"),
        )
        for path, source in sources.items()
    }
