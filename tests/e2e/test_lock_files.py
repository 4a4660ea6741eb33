"""Lock files and requirements files are judged as the environment that they would make."""

import hashlib
import os
import random
import re
import sys
import zipfile
from pathlib import Path

import pytest
from artifacts import elf, fatbin
from package_index import A100_CUDA_12, A100_CUDA_13, H100_CUDA_13, Index, gpu_wheel, pylock, sdist, wheel
from support import codes, cuarch, cuarch_json, run, write

UV = Path(sys.executable).with_name("uv")
NOISE = random.Random(0).randbytes(600_000)
PLAIN = wheel("plain", "1.0", {"plain/__init__.py": b"", "plain/weights.dat": NOISE})
FLEET = (
    "name, driver_version\nNVIDIA A100-SXM4-80GB, 535.104.05\nNVIDIA L4, 550.54.14\nNVIDIA A10, 580.65.06\n"
)


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "cache") as server:
        yield server
        server.shutdown()


@pytest.fixture
def locked(tmp_path, monkeypatch):
    """Writes a lock file with its wheels beside it, and returns its name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def lock(*files, name="pylock.toml"):
        for file, data in files:
            (tmp_path / file).write_bytes(data)
        (tmp_path / name).write_text(pylock(*files))
        return name

    return lock


def verdicts(report):
    return {key: value["verdict"] for key, value in report["verdicts"].items()}


def installs(report):
    return report["inputs"][0]["installs"]


def test_a_fleet_gets_one_finding_for_each_cause_and_ends_with_what_to_do(locked, tmp_path):
    lock = locked(gpu_wheel("mylib", "2.0", A100_CUDA_13), gpu_wheel("torch", "2.11.0", A100_CUDA_13), PLAIN)
    write(tmp_path, {"fleet.csv": FLEET})
    done = cuarch("audit", lock, "--fleet", "fleet.csv", "--python-version", "3.12", status=1)
    assert done.stderr.strip().splitlines() == [
        "error: on A100-SXM4-80GB@535.104.05 and L4@550.54.14, the driver is too old for `mylib` 2.0 and "
        "`torch` 2.11.0. That takes driver 580 (CUDA 13)",
        "  hint: upgrade the driver to 580 or newer, or pin the release that `cuarch pick torch --fleet "
        "fleet.csv --python-version 3.12` finds, and likewise for `mylib`",
        "  code: driver-too-old",
    ]
    assert "3 packages" in done.stdout and "plain" not in done.stdout and ".so" not in done.stdout
    report = cuarch_json("audit", lock, "--gpu", "A100@580,V100@580,T4@580", status=1)
    assert verdicts(report) == {"7.0@580": "no", "7.5@580": "no", "8.0@580": "yes"}
    assert [finding["gpus"] for finding in report["findings"]] == [["7.0", "7.5"]] * 2


def test_a_lock_file_gets_the_verdicts_of_its_installed_environment(locked, tmp_path):
    both = {"two/lib_cuda12.so": A100_CUDA_12, "two/lib_cuda13.so": A100_CUDA_13}
    jit = elf(needed=["libcuda.so.1"])
    files = [gpu_wheel("torch", "2.11.0", A100_CUDA_13), wheel("two", "1", both), gpu_wheel("jit", "1", jit)]
    files.append(wheel("nvidia-nccl-cu13", "2", {"nvidia/libnccl.so.2": H100_CUDA_13}, streamed=True))
    lock = locked(*files)
    for file, _ in files:
        zipfile.ZipFile(file).extractall(tmp_path / "site-packages")
    rows = []
    for paths in ([lock], ["site-packages"], [file for file, _ in files]):
        report = cuarch_json("audit", *paths, "--gpu", "A100@535,A100@580,H100", status=1)
        rows.append(
            [report["verdicts"], *((p["name"], p["optional"], p["verdicts"]) for p in report["packages"])]
        )
    assert rows[0] == rows[1] == rows[2]
    assert [row[0] for row in rows[0][1:]] == ["torch", "two", "jit", "nvidia-nccl-cu13"]


def test_a_library_of_nvidias_that_cannot_start_is_a_gap_and_a_warning(locked):
    library = wheel("nvidia-curand", "10", {"nvidia/libcurand.so.10": A100_CUDA_13})
    lock = locked(gpu_wheel("ops", "1", A100_CUDA_12), library)
    assert codes(cuarch_json("audit", lock, "--gpu", "A100@535"), "warning") == ["driver-too-old"]
    cuarch("audit", lock, "--gpu", "A100@535", "--strict", status=1)
    assert "runs, without nvidia-curand" in cuarch("audit", lock, "--gpu", "A100@535").stdout
    assert "without" not in cuarch("audit", lock, "--gpu", "A100@580", "--strict").stdout


def test_only_wheels_with_binaries_are_fetched_and_only_once(index, tmp_path):
    hidden = wheel("tool", "1.0", {"tool/kernels.dat": fatbin("cu128-sm_80+sm_89"), "tool/a.txt": NOISE})
    write(tmp_path, {"pylock.toml": pylock(*index.add(hidden, PLAIN), at=index)})
    index.cuts = 1
    command = ("audit", tmp_path / "pylock.toml", "--gpu", "A100")
    first = cuarch_json(*command, env=index.env)
    assert [package["name"] for package in first["packages"]] == ["tool"]
    assert index.cuts == 0 and index.bytes_of("plain") < len(NOISE) / 3 < len(NOISE) < index.bytes_of("tool")
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.json")) < 10_000
    index.sent.clear()
    assert cuarch_json(*command, env=index.env)["packages"] == first["packages"] and not index.sent


def test_a_file_that_is_not_what_the_lock_says_is_refused(locked, tmp_path):
    file, data = gpu_wheel("mylib", "1.0", A100_CUDA_12)
    lock = locked((file, data))
    for wrong in (gpu_wheel("mylib", "1.0", A100_CUDA_13)[1], b"<html>Log in</html>"):
        (tmp_path / file).write_bytes(wrong)
        assert f"should have {hashlib.sha256(data).hexdigest()}" in cuarch("audit", lock, status=2).stderr
    (tmp_path / file).write_bytes(data)
    assert verdicts(cuarch_json("audit", lock, "--gpu", "A100@535")) == {"8.0@535": "yes"}


def test_a_damaged_binary_in_a_published_wheel_does_not_stop_the_audit(locked):
    lock = locked(gpu_wheel("mylib", "1", A100_CUDA_12), gpu_wheel("odd", "1", A100_CUDA_12[:-100]))
    report = cuarch_json("audit", lock, "--gpu", "A100")
    assert verdicts(report) == {"8.0": "unknown"} and "odd/_C.so" in report["findings"][0]["message"]


def test_credentials_are_the_installers_and_are_never_shown_or_kept(index, tmp_path):
    index.login = "ci:hunter2-pass"
    write(tmp_path, {"pylock.toml": pylock(*index.add(gpu_wheel("mylib", "1.0", A100_CUDA_12)), at=index)})
    command = ("audit", tmp_path / "pylock.toml")
    wrong = index.url.replace("//", "//ci:wrong-pass@") + "/simple"
    said = cuarch(*command, env=index.env | {"PIP_INDEX_URL": wrong}, status=2).stderr
    assert "401" in said and "wrong-pass" not in said
    write(tmp_path, {"pyproject.toml": f'[[tool.uv.index]]\nname = "my-own"\nurl = "{index.url}/simple"\n'})
    login = {"UV_INDEX_MY_OWN_USERNAME": "ci", "UV_INDEX_MY_OWN_PASSWORD": "hunter2-pass"}
    cuarch(*command, env=index.env | login)
    assert not any("hunter2" in path.read_text() for path in (tmp_path / "cache").rglob("*.json"))


def test_requirements_are_resolved_for_the_target_and_nothing_is_built(index, tmp_path):
    index.has_ranges = False
    index.add(
        wheel("app", "2.0", {}, ["mylib>=3"], tag="py3-none-any"),
        wheel(
            "app", "1.0", {}, ["mylib; extra == 'gpu'", "absent; python_version < '3.13'"], tag="py3-none-any"
        ),
        gpu_wheel("mylib", "1.0", H100_CUDA_13, tag="cp313-cp313-manylinux_2_28_x86_64"),
        gpu_wheel("mylib", "1.0", A100_CUDA_12, tag="cp313-cp313-manylinux_2_28_aarch64"),
        gpu_wheel("mylib", "3.0", H100_CUDA_13, tag="py3-none-linux_aarch64"),
        sdist("attn", "1.0", "csrc/attn.cu"),
        sdist("docopt", "0.6"),
    )
    text = f"\ufeff-i {index.url}/simple\r\n-c pins.txt\r\n"
    text += "App[gpu]\r\nattn\r\ndocopt  # old\r\nwin; os_name == 'nt'\r\n"
    write(tmp_path, {"requirements.txt": text, "pins.txt": "mylib<3\nunused==1\n"})
    target = ("--platform", "linux/arm64", "--python-version", "3.13", "--gpu", "A100")
    report = cuarch_json("audit", tmp_path / "requirements.txt", *target, env=index.env)
    assert installs(report) == {"app": "1.0", "attn": "1.0", "docopt": "0.6", "mylib": "1.0"}
    rows = {package["name"]: verdicts(package)["8.0"] for package in report["packages"]}
    assert rows == {"attn": "unknown", "docopt": "unknown", "mylib": "yes"}
    assert verdicts(report) == {"8.0": "unknown"} and codes(report, "warning") == ["not-verified"]
    fetched = [name for name, _ in index.sent if name]
    assert len(fetched) == len(set(fetched))


def test_requirements_with_hashes_are_held_to_them_and_need_the_index_once(index):
    (_, data), _ = index.add(
        gpu_wheel("mylib", "1.0", A100_CUDA_12, tag="py3-none-linux_x86_64"),
        gpu_wheel("mylib", "1.0", A100_CUDA_13),
    )
    text = f"mylib==1.0 \\\n    --hash=sha256:{hashlib.sha256(data).hexdigest()}\n"
    for _ in range(2):
        index.sent.clear()
        cuarch("audit", "-", "--gpu", "A100@535", stdin=text, env=index.env)
    assert not index.sent


def test_requirements_that_cannot_be_met_name_the_cause(index):
    index.add(wheel("app", "1.0", {}, ["mylib>=3"]), gpu_wheel("mylib", "1.0", A100_CUDA_12))
    said = cuarch("audit", "-", stdin="app==1.0\n", env=index.env, status=2).stderr
    assert "no release of mylib>=3" in said


PROJECT = """[project]
name = "app"
version = "1"
requires-python = ">=3.10"
dependencies = ["tool[fast]", "old==1; python_version < '3.12'", "old==2; python_version >= '3.12'"]
optional-dependencies = { cu12 = ["mylib==1"], cu13 = ["mylib==2"] }

[dependency-groups]
dev = ["plain"]
docs = ["arm; platform_machine == 'aarch64'"]

[tool.uv]
conflicts = [[{ extra = "cu12" }, { extra = "cu13" }]]
"""


def test_uv_lock_installs_what_uv_exports(locked, tmp_path):
    pure = [("old", "1", []), ("old", "2", []), ("arm", "1", []), ("plain", "1", []), ("core", "1", [])]
    pure += [("tool", "1", ["core; extra == 'fast'"])]
    files = [wheel(name, version, {}, needs, tag="py3-none-any") for name, version, needs in pure]
    files += [gpu_wheel("mylib", "1", A100_CUDA_12), gpu_wheel("mylib", "2", A100_CUDA_13)]
    locked(*files)
    write(tmp_path, {"pyproject.toml": PROJECT})
    uv = {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    run(UV, "lock", "--no-index", "--find-links", ".", env=uv)
    for python, flags in [
        ("3.10", []),
        ("3.12", ["--extra", "cu12"]),
        ("3.13", ["--extra", "cu13", "--group", "docs"]),
    ]:
        exported = run(UV, "export", "--frozen", "--no-hashes", *flags, env=uv).stdout
        compile_ = ("pip", "compile", "-", "--no-index", "-f", ".", "--no-deps", "--python-version", python)
        pins = run(UV, *compile_, stdin=exported, env=uv).stdout
        report = cuarch_json("audit", "uv.lock", "--python-version", python, *flags)
        assert installs(report) == dict(re.findall(r"(?m)^(\S+)==(\S+)", pins))
    assert "--extra cu12" in report["findings"][0]["hint"]
    assert "conflict" in cuarch("audit", "uv.lock", "--extra", "cu12", "--extra", "cu13", status=2).stderr
    assert "for Python >=3.10" in cuarch("audit", "uv.lock", "--python-version", "3.9", status=2).stderr


def test_pylock_has_markers_for_extras_and_groups(locked, tmp_path):
    text = (tmp_path / locked(gpu_wheel("mylib", "1", A100_CUDA_12), PLAIN)).read_text()
    text = text.replace('"test"\n', '"test"\nextras = ["gpu"]\ndefault-groups = ["base"]\n')
    text = text.replace('"mylib"\n', "\"mylib\"\nmarker = \"'gpu' in extras and sys_platform == 'linux'\"\n")
    text = text.replace('"plain"\n', '"plain"\nmarker = "\'base\' in dependency_groups"\n')
    report = cuarch_json("audit", "-", "--gpu", "A100", stdin=text, status=1)
    assert (installs(report), codes(report, "error")) == ({"plain": "1.0"}, ["no-device-code"])
    assert installs(cuarch_json("audit", "-", "--extra", "gpu", stdin=text)) == {"mylib": "1", "plain": "1.0"}


def test_clashes_are_found_without_an_install(locked):
    needy = elf(fatbin("cu128-sm_80+sm_89"), needed=["libcublas.so.12", "libnccl.so.2", "libcuda.so.1"])
    lock = locked(
        gpu_wheel("mylib", "1", needy),
        wheel("nvidia-nccl-cu12", "2", {"nvidia/libnccl.so.2": A100_CUDA_12, "nvidia/libsame.so": elf()}),
        wheel("nvidia-nccl-cu13", "2", {"nvidia/libnccl.so.2": A100_CUDA_13, "nvidia/libsame.so": elf()}),
    )
    found = {finding["code"]: finding for finding in cuarch_json("audit", lock, "--gpu", "A100")["findings"]}
    assert set(found) == {"library-overwritten", "library-not-found"}
    assert "libnccl.so.2" in found["library-overwritten"]["message"] and "libsame" not in str(found)
    assert re.findall(r"lib\w+\.so\.\d+", found["library-not-found"]["message"]) == ["libcublas.so.12"]
    assert "nvidia-cublas-cu12" in found["library-not-found"]["hint"]


@pytest.mark.parametrize(
    ("library", "machines", "last_lines"),
    [
        (
            A100_CUDA_13,
            "A100@535,L4@550,T4@535",
            "loses 8.0@535 (A100) and 8.9@550 (L4).*580.*keep `mylib==1`",
        ),
        (H100_CUDA_13, "A100@580,H100@580", "`mylib` 2 loses 8.0@580 (A100):.*keep `mylib==1`"),
        (elf(), "A100@580", "`mylib` 2 loses 8.0@580 (A100):"),
        (A100_CUDA_13, "A100@580,T4@535", None),
    ],
)
def test_diff_names_the_machines_that_an_upgrade_loses(locked, library, machines, last_lines):
    other = gpu_wheel("other", "1", A100_CUDA_12)
    old = locked(gpu_wheel("mylib", "1", A100_CUDA_12), other, name="pylock.old.toml")
    new = locked(gpu_wheel("mylib", "2", library), other)
    done = cuarch("diff", old, new, "--gpu", machines, status=1 if last_lines else 0)
    assert done.stderr.count("error:") == bool(last_lines) and "other" not in done.stdout + done.stderr
    assert re.search((last_lines or "rises").replace("(", r"\(").replace(")", r"\)"), done.stderr, re.S)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("uv.lock", "version = 1\nrevision = 3\n[[package]]\n<<<<<<< HEAD\n", "line 4"),
        ("pylock.toml", 'lock-version = "1.0"\n[[packages]]\nversion = "1"\n', "lacks 'name'"),
        (
            "pylock.toml",
            pylock(gpu_wheel("mylib", "1", b"", tag="py3-none-win_amd64")),
            "no wheel of mylib 1",
        ),
        ("notes.txt", "private words\n", "is text"),
    ],
    ids=["conflict", "damaged", "no wheel", "prose"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    assert cause in cuarch("audit", write(tmp_path, {name: text}) / name, status=2).stderr


def picked(index, *arguments, status=0):
    return cuarch_json("pick", *arguments, env=index.env, status=status)


def test_pick_takes_the_newest_release_that_runs_whatever_lies_between(index):
    libraries = {"1": A100_CUDA_12, "2": H100_CUDA_13, "3": A100_CUDA_12, "4": A100_CUDA_13}
    index.add(*(gpu_wheel("mylib", version, library) for version, library in libraries.items()))
    index.add(sdist("mylib", "5"), gpu_wheel("mylib", "7rc1", A100_CUDA_12))
    index.yanked = [index.add(gpu_wheel("mylib", "6", A100_CUDA_12))[0][0]]
    done = cuarch("pick", "MyLib", "--gpu", "A100@535", "--gpu", "L4@580", env=index.env)
    assert done.stdout.split()[-1] == "mylib==3" and "needs driver 580 on A100@535" in done.stdout
    assert not done.stderr and not index.bytes_of("mylib-2")
    report = picked(index, "mylib==2", "--gpu", "H100@535", status=1)
    assert report["version"] is None and "to 580, for `mylib==2`" in report["findings"][0]["hint"]


def test_pick_rules_a_large_wheel_out_by_a_sample_and_confirms_on_the_whole(index):
    padding = {".data": NOISE * 29}
    for version, name in (("1", "cu128-sm_80+sm_89"), ("2", "cu130-sm_80+sm_89")):
        index.add(gpu_wheel("mylib", version, elf(fatbin(name), sections=padding), method=zipfile.ZIP_STORED))
    report = picked(index, "mylib", "--gpu", "A100@535")
    assert [(each["version"], each["evidence"]) for each in report["candidates"]] == [
        ("2", "sample"),
        ("1", "wheel"),
    ]
    assert report["version"] == "1" and index.bytes_of("mylib-2") < 7_000_000 < 17_000_000 < index.bytes_of(
        "mylib-1"
    )


def test_pick_takes_uvs_index_if_pip_has_none(index):
    index.add(gpu_wheel("mylib", "1", elf(needed=["libnvrtc.so.12"])))
    index.env |= {"PIP_INDEX_URL": None, "UV_DEFAULT_INDEX": f"{index.url}/simple", "https_proxy": index.url}
    index.env["PATH"] = f"{UV.parent}:{os.environ['PATH']}"
    report = picked(index, "mylib", "--gpu", "A100", status=1)
    assert verdicts(report) == {"8.0": "unknown"} and "cuarch run" in report["findings"][-1]["hint"]
