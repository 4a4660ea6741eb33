"""The doctor's catalogue holds together, and its hints can be followed without harm."""

import re
import shlex
import tomllib

import pytest
from support import ROOT, cuarch, cuarch_json, nvcc, run, write

MESSAGES = tomllib.loads((ROOT / "data/messages.toml").read_text(encoding="utf-8"))["message"]
CAUSES = tomllib.loads((ROOT / "data/causes.toml").read_text(encoding="utf-8"))["cause"]
CASES = tomllib.loads((ROOT / "tests/doctor/logs.toml").read_text(encoding="utf-8"))["cases"]
SOURCE = "".join(path.read_text() for path in (ROOT / "src/doctor").rglob("*.*"))
SOURCE += (ROOT / "src/install/clashes.cpp").read_text()


def hints(log, *flags):
    document = cuarch_json("doctor", "--log", "-", *flags, stdin=log, status=None)
    return [finding["hint"] or "" for finding in document["findings"]]


def test_each_own_cause_of_a_message_has_its_own_name():
    names = [row["says"][0] for row in MESSAGES if "code" in row]
    assert [name for name in names if names.count(name) > 1] == []


def test_every_cause_that_is_named_exists():
    named = {kind for row in MESSAGES for kind in row.get("causes", [])}
    assert (named | set(re.findall(r'\bkind = "([a-z-]+)"', SOURCE))) - set(CAUSES) == set()


def test_every_cause_is_used():
    others = (ROOT / "data/messages.toml").read_text() + (ROOT / "data/doctor.json").read_text() + SOURCE
    assert [kind for kind in CAUSES if f'"{kind}"' not in others] == []


def test_the_hints_about_half_types_make_the_source_compile(tmp_path):
    source = "#include <cuda_fp16.h>\n__global__ void k(__half* p) { p[0] = p[1] + p[2]; }"
    write(tmp_path, {"k.cu": source})
    off = [f"-D__CUDA_NO_HALF{what}__" for what in ("_OPERATORS", "_CONVERSIONS", "2_OPERATORS")]
    command = [nvcc("12.8"), "-arch=sm_80", *off, "-cubin", "k.cu"]
    failed = run(*command, cwd=tmp_path, status=None)
    flags = re.search(r"pass nvcc `(.*?)`", hints(failed.stderr)[0])[1]
    run(*command, *flags.split(), cwd=tmp_path)


def test_the_conversions_stay_off_for_a_gpu_without_half_arithmetic():
    log = (
        "nvcc -gencode=arch=compute_52,code=sm_52 -D__CUDA_NO_HALF_CONVERSIONS__ -c k.cu\n"
        'k.cu(3): error: no suitable conversion function from "__half" to "int" exists'
    )
    assert "-U__CUDA_NO_HALF" not in "".join(hints(log))


@pytest.mark.slow
def test_on_a_jetson_no_hint_replaces_pytorch_or_the_driver():
    for case in CASES:
        if re.search(r"torch|driver", case["log"], re.IGNORECASE) and "--gpu" not in case.get("flags", ""):
            for hint in hints(case["log"], "--gpu", "Jetson Orin Nano"):
                assert "download.pytorch.org" not in hint, case
                assert "JetPack" in hint or not re.search(r"(install|upgrade) (the )?driver", hint), case


@pytest.mark.parametrize(
    "log",
    [
        "ImportError: /v/site-packages/ops/_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",
        "PyTorch version: 2.8.0+cu128\nRuntimeError: operator torchvision::nms does not exist",
    ],
)
def test_a_forced_reinstall_of_one_package_leaves_pytorch_alone(log):
    for command in re.findall(r"`([^`]*--force-reinstall[^`]*)`", "".join(hints(log))):
        assert "--no-deps" in command or "torch==" in command


def test_the_advised_pick_runs():
    advice = "".join(hints("RuntimeError: ptxas does not support CC 12.0"))
    commands = re.findall(r"`cuarch (pick [^`]*)`", advice)
    assert commands
    for command in commands:
        cuarch(*shlex.split(command), "--gpu", "H100", "--driver", "580", "--platform", "x86_64")
