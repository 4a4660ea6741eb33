"""What a GPU and a driver have to do with each other, and this machine's."""

import os

import pytest
from real_builds import answers, compile_kernel, link, manifest
from support import ROOT, codes, cuarch, cuarch_json, run, write


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A library of one kernel for these targets."""
    folder = tmp_path_factory.mktemp("built")

    def library(cuda, *targets):
        name = "_".join(["k", cuda.replace(".", ""), *targets])
        path = folder / f"{name}.so"
        return path if path.exists() else link(path, compile_kernel(folder, name, cuda, *targets))

    return library


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    run("cc", "-shared", "-fPIC", ROOT / "tests/doctor/fake_nvml.c", "-o", folder / "libnvidia-ml.so.1")
    return {"LD_LIBRARY_PATH": folder}


def audit(library, gpu, driver, status=0):
    return cuarch_json("audit", library, "--gpu", gpu, "--driver", driver, status=status)


def said(document):
    return "\n".join(f"{finding['message']} | {finding['hint']}" for finding in document["findings"])


def environment(folder, library):
    write(folder, {"site-packages/ops-1.0.dist-info/RECORD": "ops.so,,\n"})
    (folder / "site-packages/ops.so").write_bytes(library.read_bytes())
    return folder / "site-packages"


def fake_smi(folder, row, header):
    script = f'#!/bin/sh\nif [ $# = 0 ]; then echo "| {header} |"; else echo "{row}"; fi\n'
    write(folder, {"nvidia-smi": script})
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": folder}


without_a_driver = pytest.mark.skipif(
    os.path.exists("/proc/driver/nvidia"), reason="a real driver answers first"
)


@pytest.mark.parametrize("driver", ["535.104.05", "12.6"])
def test_a_driver_from_before_the_gpu(driver, built):
    report = audit(built("12.8", "sm_120"), "RTX 5090", driver, status=1)
    assert (answers(report), codes(report)) == ({"12.0": ("no", "570")}, ["driver-too-old"])
    assert "does not know 12.0 (RTX 5090)" in said(report)
    audit(built("12.8", "sm_120"), "RTX 5090", "570.86.10")


@pytest.mark.parametrize(
    ("last", "next_one"), [("580.65.06", "590.44.01"), ("582.16", "595"), ("13.0", "13.1")]
)
def test_a_driver_that_has_dropped_the_gpu(last, next_one, built, tmp_path):
    library = built("12.8", "sm_70")
    audit(library, "V100", last)
    machine = ["--gpu", "V100", "--driver", next_one]
    for command in (
        ["audit", library],
        ["pick", "--torch", "2.7"],
        ["doctor", "--python", environment(tmp_path, library)],
    ):
        report = cuarch_json(*command, *machine, status=1)
        assert (report["verdicts"]["7.0"]["verdict"], codes(report, "error")) == ("no", ["driver-too-new"])


def test_a_driver_alone_is_not_blamed_for_gpus_that_it_lacks(built):
    for driver in ["535.104.05", "595"]:
        cuarch("audit", built("12.8", "sm_70", "sm_90", "sm_120"), "--driver", driver)
    cuarch("audit", built("12.8", "sm_70"), "--driver", "595", status=1)
    cuarch("audit", built("12.8", "sm_120"), "--driver", "535", status=1)


def test_nobody_is_told_to_install_a_driver_that_lacks_their_gpu(built, tmp_path):
    for driver in ([], ["--driver", "470.82.01"], ["--driver", "520.61.05"]):
        report = cuarch_json("audit", built("11.8", "compute_35"), "--gpu", "K80", *driver, status=1)
        assert answers(report) == {"3.7": ("no", None)}
        assert "one for CUDA 11.4 or older" in said(report)
        assert "upgrade" not in said(report)

    log = write(
        tmp_path, {"log": "CUDA error: the provided PTX was compiled with an unsupported toolchain.\n"}
    )
    machine = ["--gpu", "K80", "--driver", "470.82.01", "--cuda", "11.8"]
    assert "520" not in said(cuarch_json("doctor", "--log", log / "log", *machine, status=1))
    assert "520" not in said(
        cuarch_json(
            "doctor", "--python", environment(tmp_path, built("11.8", "compute_35")), *machine, status=1
        )
    )


def test_a_lock_has_the_gpus_own_floor(tmp_path):
    manifest(tmp_path, "8.0 12.0", "[kernels.a]")
    assert answers(cuarch_json("lock", cwd=tmp_path)) == {"8.0": ("yes", "525.60.13"), "12.0": ("yes", "570")}
    assert '570 = "12.0"' in (tmp_path / "cuarch.lock").read_text()


def test_orin_takes_amperes_cubins_from_cuda_13_2(built):
    library = built("12.8", "sm_80")
    assert answers(audit(library, "Orin", "13.2")) == {"8.7": ("yes", "595")}
    assert "--driver 13.2" in said(audit(library, "Orin", "12.6", status=1))
    cuarch("audit", library, "--gpu", "Orin", status=1)
    audit(built("12.8", "sm_87"), "RTX 4090", "13.2", status=1)


def test_jetson_numbers_its_drivers_itself(built):
    audit(built("12.6", "compute_80"), "Orin", "540.4.0")
    audit(built("12.6", "compute_80"), "A100", "540.4.0", status=1)
    assert "JetPack" in said(audit(built("12.8", "compute_80"), "Orin", "540.4.0", status=1))
    audit(built("13.0", "compute_90"), "Thor", "580.00")


@without_a_driver
def test_the_cuda_version_that_a_jetson_reports_settles_its_floors(built, tmp_path):
    env = fake_smi(tmp_path, "Orin (nvgpu), N/A, 540.4.0, 8.7", "Driver Version: 540.4.0  CUDA Version: 12.8")
    cuarch("audit", built("12.8", "compute_80"), "--gpu", "native", "--driver", "native", env=env)


def test_gpus_for_arm_alone_are_not_those_of_an_x86_binary(built):
    if os.uname().machine != "x86_64":
        pytest.skip("this machine builds for Arm")
    old = built("13.0", "sm_87", "sm_90", "sm_121")
    assert not {"8.7", "11.0", "12.1"} & set(cuarch_json("audit", old)["verdicts"])
    assert "coverage-lost" not in codes(cuarch_json("diff", old, built("13.0", "sm_90")))
    assert "only with an Arm processor" in said(cuarch_json("audit", old, "--gpu", "GB10"))


@pytest.mark.parametrize(
    ("variable", "stopped", "spared"),
    [("CUDA_FORCE_PTX_JIT", "sm_90", "compute_90"), ("CUDA_DISABLE_PTX_JIT", "compute_90", "sm_90")],
)
def test_doctor_obeys_the_jit_variables(variable, stopped, spared, built, tmp_path):
    def doctor(target, value, status):
        site = environment(tmp_path, built("12.8", target))
        return cuarch_json(
            "doctor",
            "--python",
            site,
            "--gpu",
            "H100",
            "--driver",
            "580",
            env={variable: value},
            status=status,
        )

    report = doctor(stopped, "1", 1)
    assert (report["verdicts"]["9.0"]["verdict"], codes(report, "error")) == ("no", ["no-kernel-image"])
    assert f"unset {variable}" in said(report)
    doctor(stopped, "0", 0)
    doctor(spared, "1", 0)


HEADER = "NVIDIA-SMI 610.43.02      KMD Version: 610.43.02     CUDA UMD Version: 13.3"


@without_a_driver
def test_the_header_of_driver_610_on_a_machine(built, tmp_path):
    env = fake_smi(tmp_path, "NVIDIA H100, GPU-1, [Deprecated], 9.0", HEADER)
    report = cuarch_json(
        "audit", built("12.8", "sm_70"), "--gpu", "V100", "--driver", "native", env=env, status=1
    )
    assert "driver 610.43.02" in said(report)


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("NVIDIA GeForce GTX 1080 Ti", "6.1 (GTX 1080 Ti)"),
        ("NVIDIA A100-SXM...", "8.0 (A100)"),
        ("NVIDIA RTX 6000 Ada Gene...", "8.9 (RTX 6000 Ada)"),
        ("Quadro K600...", "the GPU"),
    ],
)
def test_the_table_of_driver_610_in_a_log(name, gpu):
    log = f"""| {HEADER} |
| GPU  Name                 Persistence-M | Bus-Id          Disp.A |
|   0  {name}     Off |   00000000:01:00.0 Off |
CUDA error: no kernel image is available for execution on the device
"""
    report = cuarch_json("doctor", "--log", "-", stdin=log, status=1)
    assert f"no code for {gpu}" in said(report)
    assert "--driver 610.43.02" in said(report)


def test_pick_prefers_an_nvrtc_that_knows_the_gpu():
    machine = ["pick", "--torch", "2.9.0", "--gpu", "GB10", "--platform", "aarch64", "--driver", "580"]
    report = cuarch_json(*machine)
    assert (report["variant"], "toolkit-too-old" in codes(report)) == ("cu130", False)
    report = cuarch_json(
        "pick", "--torch", "2.7.0", "--gpu", "B300", "--driver", "580", "--platform", "x86_64"
    )
    assert (report["variant"], "toolkit-too-old" in codes(report, "warning")) == ("cu128", True)


def test_native_is_this_machine(built, nvml, tmp_path):
    library = built("12.8", "sm_90")
    native = ["--gpu", "native", "--driver", "native"]
    report = cuarch_json("audit", library, *native, env=nvml, status=1)
    assert {gpu: word for gpu, (word, _) in answers(report).items()} == {"6.1": "no", "9.0": "yes"}
    assert "6.1 (GTX 1050)" in said(report)

    only_h100 = nvml | {"CUDA_VISIBLE_DEVICES": "GPU-a111"}
    site = environment(tmp_path, library)
    for command in (["diff", library, library], ["pick", "--torch", "2.7"], ["doctor", "--python", site]):
        assert list(cuarch_json(*command, *native, env=only_h100)["verdicts"]) == ["9.0"]
    cuarch("size", library, "--gpu", "native", env=only_h100)
    hidden = cuarch("audit", library, *native, env=nvml | {"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "hides all" in hidden.stderr


@without_a_driver
@pytest.mark.parametrize("flag", ["--gpu", "--driver"])
def test_native_is_an_error_without_one(flag, built, tmp_path):
    done = cuarch("audit", built("12.8", "sm_90"), flag, "native", env={"PATH": tmp_path}, status=2)
    assert f"`{flag} native` found no" in done.stderr
