"""The Python module, and the parts of the setuptools drop-in that need no PyTorch."""

import os
import pickle
import shutil
import sys

import pytest
from support import CASES, ROOT, clean_env, run, write

sys.path.insert(0, str(ROOT / "python"))
import cuarch
from cuarch import _ninja, _recipe

FALLBACK = CASES / "plans/fallback.toml"
HOPPER = CASES / "fatbins/cu128-sm_90.fatbin"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in set(os.environ) - set(clean_env()):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", clean_env()["PATH"])
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "examples/extension", tmp_path, dirs_exist_ok=True)


def test_plan():
    plan = cuarch.plan(FALLBACK, cuda="11.8", archs=["8.0", "9.0"])
    c3x, c2x = plan.kernels["scaled_mm_c3x"], plan.kernels["scaled_mm_c2x"]
    assert (c3x.built, c3x.reason, c3x.gpus["9.0"].loads) == (False, "toolkit-too-old", None)
    assert c2x.built and "-gencode=arch=compute_90,code=sm_90" in c2x.flags
    assert plan.ok and plan.cuda == "11.8" and plan.json["schema"] == 1


def test_plan_with_sources_and_options(tmp_path):
    write(tmp_path, {"a.cu": "", "cuarch.toml": "[options.x]\n[kernels.k]\noption = 'x'\nsources = 'a.cu'"})
    settings = {"cuda": "12.8", "archs": "H100", "sources": True}
    assert cuarch.plan(**settings).modules[""].sources[tmp_path / "a.cu"].targets == ("sm_90",)
    assert cuarch.plan(**settings, options={"x": False}).kernels["k"].reason == "disabled"


def test_audit(tmp_path):
    shutil.copy(HOPPER, "-dashed")
    audit = cuarch.audit("-dashed", gpus="H100", kernels=True)
    assert audit.ok and audit.targets == audit.files[0].targets == {"sm_90": 1} and audit.kernel_images == 1
    assert audit.gpus["9.0"].loads == ("sm_90",) and audit.gpus["9.0"].containers.cubin == 1

    audit = cuarch.audit([HOPPER], gpus=["RTX 4090", "9.0"])
    assert not audit.ok and audit.gpus["8.9"].loads == ()
    with pytest.raises(cuarch.Error) as raised:
        audit.raise_on_error()
    assert [finding.code for finding in raised.value.findings] == ["no-kernel-image"]


def test_check(example):
    run("cuarch", "lock", cwd=example)
    assert cuarch.check().ok and cuarch.check().affected is None
    manifest = example / "cuarch.toml"
    manifest.write_text(manifest.read_text().replace('"7.5 8.0 9.0+PTX"', '"8.0 9.0+PTX"'))
    result = cuarch.check(manifest)
    assert not result.ok and "coverage-lost" in {finding.code for finding in result.findings}


@pytest.mark.parametrize(
    ("call", "status", "cause"),
    [
        (lambda: cuarch.plan(FALLBACK, cuda="11.8", archs="10.0"), 1, "12.8"),
        (lambda: cuarch.plan(FALLBACK, cuda="12.8", archs="8.5"), 2, "`8.5` is not a GPU"),
        (lambda: cuarch.plan(FALLBACK, cuda=12.10), 2, "give text"),
        (lambda: cuarch.audit("missing.whl"), 2, "missing.whl"),
        (lambda: cuarch.audit("a\0b"), 2, "null byte"),
        (lambda: cuarch.check(), 2, "cuarch init"),
    ],
)
def test_one_exception_type(call, status, cause):
    with pytest.raises(cuarch.Error, match=cause) as raised:
        call()
    assert pickle.loads(pickle.dumps(raised.value)).status == status


def test_a_missing_or_foreign_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(cuarch.Error, match="nor on PATH"):
        cuarch.check()
    write(tmp_path, {"cuarch": "#!/bin/sh\necho '{\"schema\": 2}'\n"})
    (tmp_path / "cuarch").chmod(0o755)
    with pytest.raises(cuarch.Error, match="does not print the JSON"):
        cuarch.check()


def recipe(*listed, archs, groups=None):
    settings = _recipe.Settings(None, None, groups or {}, {})
    return _recipe.make_recipe("warpsum._C", listed, settings, ["--cuda=12.8", f"--archs={archs}"])


def test_a_listed_source_follows_its_group_or_else_the_request(example):
    listed = [
        "csrc/ops.cpp",
        "./csrc/sum_shuffle.cu",
        str(example / "csrc/sum_redux.cu"),
        "other.cu",
        "made.cu",
    ]
    sm_90 = ["-gencode=arch=compute_90,code=sm_90", "-DHAVE_REDUX"]
    assert recipe(*listed, archs="9.0", groups={"shuffle": ["made.cu"]}).flags == {
        "csrc/ops.cpp": ["-DHAVE_REDUX"],
        "csrc/sum_redux.cu": sm_90,
        "other.cu": sm_90,
    }


def test_ninja_gives_each_source_its_own_flags(example):
    shared = (
        f"cuda_post_cflags = -O3 {_ninja.PLACEHOLDER}\npost_cflags = -O2\n"
        "rule cuda_compile\n  command = $cuda_post_cflags\nrule compile\n  command = $post_cflags\n"
    )
    lines = [f"build {n}.o: cuda_compile {example}/csrc/sum_{n}.cu\n" for n in ("redux", "shuffle")]
    planned = recipe("a b.cpp", archs="7.5 8.0")
    text = shared + "".join(lines) + f"build ab.o: compile {example}/a$ b.cpp\n"
    write(example, {"build.ninja": _ninja.add_flags(text, planned)})
    assert run("ninja", "-t", "commands", cwd=example).stdout.splitlines() == [
        "-O3 -gencode=arch=compute_80,code=sm_80 -DHAVE_REDUX -DHAVE_SHUFFLE",
        "-O3 -gencode=arch=compute_75,code=sm_75 -DHAVE_REDUX -DHAVE_SHUFFLE",
        "-O2 -DHAVE_REDUX -DHAVE_SHUFFLE",
    ]
    with pytest.raises(cuarch.Error, match="can't read"):
        _ninja.add_flags(shared + lines[0], planned)
