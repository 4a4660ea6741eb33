"""One function for each command. A keyword is the flag of the same name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Union

from ._audit_result import Audit, read_audit
from ._check_result import Check, read_check
from ._findings import Error
from ._plan_result import Plan, read_plan
from ._program import document_of
from ._run_result import Run, read_run
from ._trace_result import Trace, read_trace

StrPath = Union[str, "os.PathLike[str]"]


def flags(**values: StrPath | bool | None) -> list[str]:
    words = []
    for name, value in values.items():
        if isinstance(value, float):
            raise Error(
                f"`{name}` is the number {value}\n  hint: give text, since 12.10 and 12.1 are one number"
            )
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False and value != "":
            words.append(f"{flag}={value}")
    return words


def _each(values: StrPath | Iterable[StrPath]) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]


def _command_words(command: str | Sequence[StrPath]) -> list[str]:
    words = ["sh", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
    return ["--", *words]


def _option_flags(options: Mapping[str, bool | str] | None) -> list[str]:
    return [f"--option={name}={value}" for name, value in (options or {}).items()]


def plan(
    manifest: StrPath | None = None,
    *,
    variant: str | None = None,
    platform: str | None = None,
    cuda: str | None = None,
    nvcc: StrPath | None = None,
    archs: str | Iterable[str] = (),
    options: Mapping[str, bool | str] | None = None,
    sources: bool = False,
    strict: bool = False,
) -> Plan:
    """Each group's targets, flags and defines. Raises Error if there is no plan to build from."""
    words = flags(manifest=manifest, variant=variant, platform=platform, cuda=cuda, nvcc=nvcc)
    words += flags(archs=" ".join(_each(archs or ())), sources=sources, strict=strict)
    words += _option_flags(options)
    return read_plan(document_of("plan", words))


def audit(
    *paths: StrPath | Iterable[StrPath],
    gpus: str | Iterable[str] = (),
    fleet: StrPath | None = None,
    driver: str | None = None,
    kernels: bool = False,
    stubs: bool = False,
    strict: bool = False,
    manifest: StrPath | None = None,
    variant: str | None = None,
    options: Mapping[str, bool | str] | None = None,
) -> Audit:
    """Which GPUs and drivers the files run on. A GPU that is not served makes `ok` false."""
    words = flags(driver=driver, kernels=kernels, stubs=stubs, strict=strict)
    words += flags(fleet=fleet, manifest=manifest, variant=variant)
    words += _option_flags(options)
    words += [f"--gpu={gpu}" for gpu in _each(gpus or ())]
    names = [f"./{name}" if name.startswith("-") else name for path in paths for name in _each(path)]
    return read_audit(document_of("audit", words + names))


def check(manifest: StrPath | None = None, *, compile: bool = False, since: str | None = None) -> Check:
    """Plans every variant and compares with the lock file. A finding that is an error makes `ok` false."""
    return read_check(document_of("check", flags(manifest=manifest, compile=compile, since=since)))


def trace(
    folder: StrPath | None = None,
    *,
    command: str | Sequence[str] = (),
    cuda: str | Iterable[str] = (),
    archs: str | Iterable[str] = (),
    torch: StrPath | None = None,
    gpus: str | Iterable[str] = (),
    fleet: StrPath | None = None,
    since: str | None = None,
    offline: bool = False,
    env: Mapping[str, str] | None = None,
    write: StrPath | Iterable[StrPath] = (),
    timeout: int | None = None,
    out: StrPath | None = None,
    save: bool = False,
    strict: bool = False,
    compile: bool | str | Iterable[str] = False,
    install: bool = False,
) -> Trace:
    """Runs the project's own build with a stand-in toolkit. A `command` that is one string is for the shell.

    `compile` is true, or the patterns of the sources to compile with the real toolkits.
    What nvcc would refuse makes `ok` false. Raises Error if the build fails or compiles no CUDA source.
    """
    words = flags(archs=" ".join(_each(archs or ())), torch=torch, fleet=fleet, since=since, offline=offline)
    words += flags(timeout=None if timeout is None else str(timeout), out=out, save=save, strict=strict)
    for toolkit in cuda if isinstance(cuda, Iterable) and not isinstance(cuda, str) else [cuda]:
        words += flags(cuda=toolkit)
    words += [f"--gpu={gpu}" for gpu in _each(gpus or ())]
    words += [f"--env={name}={value}" for name, value in (env or {}).items()]
    words += [f"--write={place}" for place in _each(write)]
    if isinstance(compile, bool):
        words += flags(compile=compile, install=install)
    else:
        words += [f"--compile={pattern}" for pattern in _each(compile)] + flags(install=install)
    if folder is not None:
        words.append(os.path.abspath(folder))
    if command:
        words += _command_words(command)
    return read_trace(document_of("trace", words))


def run(
    command: str | Sequence[StrPath],
    *,
    gpus: str | Iterable[str] = (),
    fleet: StrPath | None = None,
    driver: str | None = None,
    devices: int | None = None,
    keep_going: bool = False,
    write: StrPath | Iterable[StrPath] = (),
    unconfined: bool = False,
    timeout: int | None = None,
    sample: int | None = None,
    seed: int | None = None,
    shard: str | None = None,
    tests: str | Iterable[str] = (),
    out: StrPath | None = None,
    strict: bool = False,
    manifest: StrPath | None = None,
    variant: str | None = None,
) -> Run:
    """Tries a program or its tests on pretend GPUs. A `command` that is one string is for the shell.

    A launch that a GPU would refuse makes `ok` false. Raises Error if every verdict is `unknown`.
    """
    numbers = {"devices": devices, "timeout": timeout, "sample": sample, "seed": seed}
    words = [f"--{name}={number}" for name, number in numbers.items() if number is not None]
    words += flags(fleet=fleet, driver=driver, keep_going=keep_going, unconfined=unconfined, shard=shard)
    words += flags(out=out, strict=strict, manifest=manifest, variant=variant)
    for name, values in (("gpu", gpus), ("write", write), ("test", tests)):
        words += [f"--{name}={value}" for value in _each(values or ())]
    result = read_run(document_of("run", words + _command_words(command)))
    if all(verdict.verdict == "unknown" for verdict in result.verdicts.values()):
        raise Error("\n".join(map(str, result.findings)), 2, result.findings)
    return result
