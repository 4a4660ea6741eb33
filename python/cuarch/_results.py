"""The program's JSON documents as values. Names and meanings are those of docs/json.md."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ._program import Error

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Literal["error", "warning", "note"]
    message: str
    hint: str

    def __str__(self) -> str:
        return f"{self.severity}: {self.message}" + (f"\n  hint: {self.hint}" if self.hint else "")


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...]
    json: Json = field(repr=False)
    """The whole document, with the keys that have no attribute."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def raise_on_error(self) -> None:
        if errors := [str(finding) for finding in self.findings if finding.severity == "error"]:
            raise Error("\n".join(errors).removeprefix("error: "), 1, self.findings)


@dataclass(frozen=True)
class GroupOnGpu:
    loads: str | None
    reason: str | None


@dataclass(frozen=True)
class Group:
    module: str
    targets: tuple[str, ...]
    flags: tuple[str, ...]
    defines: tuple[str, ...]
    reason: str | None
    gpus: Mapping[str, GroupOnGpu]

    @property
    def built(self) -> bool:
        return self.reason is None


@dataclass(frozen=True)
class Source:
    targets: tuple[str, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Module:
    defines: tuple[str, ...]
    sources: Mapping[Path, Source]
    """Empty unless the plan was made with `sources=True`."""


@dataclass(frozen=True)
class Plan(Result):
    cuda: str
    kernels: Mapping[str, Group]
    modules: Mapping[str, Module]
    """The default module is `""`."""


@dataclass(frozen=True)
class Containers:
    cubin: int
    ptx: int
    driver_too_old: int
    none: int


@dataclass(frozen=True)
class Coverage:
    loads: tuple[str, ...]
    containers: Containers
    min_driver: str | None


@dataclass(frozen=True)
class AuditedFile:
    path: str
    targets: Mapping[str, int]
    gpus: Mapping[str, Coverage]


@dataclass(frozen=True)
class Audit(Result):
    targets: Mapping[str, int]
    gpus: Mapping[str, Coverage]
    files: tuple[AuditedFile, ...]
    kernel_images: int | None
    """None unless the audit was made with `kernels=True`."""


@dataclass(frozen=True)
class Check(Result):
    affected: tuple[str, ...] | None
    """The variants that changed since the git ref `since`; None without one."""


def read_findings(document: Json) -> tuple[Finding, ...]:
    return tuple(Finding(f["code"], f["severity"], f["message"], f["hint"]) for f in document["findings"])


def read_plan(document: Json) -> Plan:
    findings = read_findings(document)
    Result(findings, document).raise_on_error()
    kernels = {name: _read_group(group) for name, group in document["kernels"].items()}
    modules = {name: _read_module(module) for name, module in document["modules"].items()}
    return Plan(findings, document, document["cuda"], kernels, modules)


def _read_group(group: Json) -> Group:
    return Group(
        module=group["module"],
        targets=tuple(group["targets"]),
        flags=tuple(group["flags"]),
        defines=tuple(group["defines"]),
        reason=group["reason"],
        gpus={gpu: GroupOnGpu(on["loads"], on["reason"]) for gpu, on in group["gpus"].items()},
    )


def _read_module(module: Json) -> Module:
    sources = module.get("sources", {}).items()
    return Module(
        defines=tuple(module["defines"]),
        sources={Path(path): Source(tuple(one["targets"]), tuple(one["flags"])) for path, one in sources},
    )


def read_audit(document: Json) -> Audit:
    return Audit(
        read_findings(document),
        document,
        targets=document["targets"],
        gpus=_read_coverage(document),
        files=tuple(
            AuditedFile(one["path"], one["targets"], _read_coverage(one)) for one in document["files"]
        ),
        kernel_images=document.get("kernel_images"),
    )


def _read_coverage(owner: Json) -> dict[str, Coverage]:
    def containers(counts: Json) -> Containers:
        return Containers(counts["cubin"], counts["ptx"], counts["driver_too_old"], counts["none"])

    return {
        gpu: Coverage(tuple(on["loads"]), containers(on["containers"]), on["min_driver"])
        for gpu, on in owner["gpus"].items()
    }


def read_check(document: Json) -> Check:
    affected = document.get("affected")
    return Check(read_findings(document), document, None if affected is None else tuple(affected))
