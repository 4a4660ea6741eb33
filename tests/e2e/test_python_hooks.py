"""The pre-commit hook, the GitHub Action's steps and the documented cibuildwheel line."""

import re
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from docs_reader import blocks
from package_index import A100_CUDA_12, A100_CUDA_13, gpu_wheel, pylock
from run_support import launches
from support import CASES, ROOT, run, toolkit, write

OLD = CASES / "fatbins/cu128-sm_80+sm_89.fatbin"
NEW = CASES / "fatbins/cu128-sm_90.fatbin"


def commit(folder):
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qmtest", cwd=folder)


def test_pre_commit_stops_a_lost_gpu(tmp_path):
    hooks = write(
        tmp_path / "hooks", {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()}
    )
    commit(hooks)
    project = shutil.copytree(ROOT / "examples/extension", tmp_path / "project")
    run("cuarch", "lock", cwd=project)
    commit(project)
    command = (sys.executable, "-m", "pre_commit", "try-repo", hooks, "cuarch-check")
    assert "Passed" in run(*command, cwd=project).stdout
    manifest = project / "cuarch.toml"
    manifest.write_text(manifest.read_text().replace('"7.5 8.0 9.0+PTX"', '"8.0 9.0+PTX"'))
    run("git", "add", ".", cwd=project)
    assert "7.5" in run(*command, cwd=project, status=1).stdout


def run_action(folder, machine=None, **given):
    """Runs the steps of action.yml as a runner would. Returns the exit status and the job summary."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: given.get(name, spec.get("default", "")) for name, spec in action["inputs"].items()}
    if "since" not in given:
        inputs["since"] = ""  # as outside a pull request
    runner = {"GITHUB_ACTION_PATH": ROOT, "GITHUB_STEP_SUMMARY": folder / "summary", "RUNNER_TEMP": folder}
    for step in [step for step in action["runs"]["steps"] if "run" in step]:
        assert "${{" not in step["run"], "an input would be read as shell code"
        env = {
            key: inputs[re.fullmatch(r"\${{ inputs\.([\w-]+) }}", text)[1]]
            for key, text in step["env"].items()
        }
        done = run(
            "bash",
            "-eo",
            "pipefail",
            "-c",
            step["run"],
            cwd=folder,
            env=runner | env | (machine or {}),
            status=None,
        )
    return done.returncode, (folder / "summary").read_text()


def test_the_action_installs_the_wheel_that_it_has_cached(tmp_path):
    cached = tmp_path / ".cache/cuarch/action"
    cached.mkdir(parents=True)
    with zipfile.ZipFile(cached / "cuarch-0.1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("cuarch-0.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: cuarch\nVersion: 0.1\n")
        wheel.writestr("cuarch-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("cuarch-0.1.dist-info/RECORD", "")
        wheel.writestr("cuarch-0.1.data/scripts/cuarch", "cached")
    runner = {"HOME": tmp_path, "RUNNER_TEMP": tmp_path, "GITHUB_PATH": tmp_path / "path", "PACKAGE": ""}
    run(ROOT / "scripts/action-install", env=runner | {"PATH": "/usr/bin:/bin"})
    assert (Path((tmp_path / "path").read_text().strip()) / "cuarch").read_text() == "cached"


def test_the_action_takes_any_depth(tmp_path):
    (tmp_path / "dist/deep/er").mkdir(parents=True)
    shutil.copy(OLD, tmp_path / "dist/old.fatbin")
    shutil.copy(NEW, tmp_path / "dist/deep/er/new.fatbin")
    status, summary = run_action(tmp_path, path="dist/**/*.fatbin", gpus="H100")
    assert status == 1 and "old.fatbin" in summary and "new.fatbin" in summary


def test_the_action_checks_and_compiles_in_another_users_workspace(tmp_path):
    manifest = (
        '[project]\narchs = "8.0"\n[build]\ncommand = "nvcc -c k.cu $CUARCH_GENCODE"\n'
        '[variants.main]\ncuda = "11.8"'
    )
    commit(write(tmp_path, {"cuarch.toml": manifest, "k.cu": "", ".gitignore": "cache"}))
    write(tmp_path, {"k.cu": "wrong;"})
    machine = {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": 1,
        "GITHUB_WORKSPACE": tmp_path,
        "CUARCH_TOOLKITS": toolkit("11.8").parent,
        "CUARCH_CACHE_DIR": tmp_path / "cache",
    }
    status, summary = run_action(tmp_path, machine, check="true", compile="true", since="HEAD")
    assert status == 1 and "This is new since" in summary


def test_the_action_posts_an_audit(tmp_path):
    shutil.copy(OLD, tmp_path / "a b.fatbin")
    status, summary = run_action(tmp_path, path=" *.fatbin\r\n", gpus="8.0, RTX 4090", driver="535.104.05")
    assert status == 0 and "a b.fatbin" in summary and "sm_89" in summary.replace("\\", "")


def test_the_action_runs_a_command_on_each_gpu(tmp_path):
    status, summary = run_action(
        tmp_path, run=f"{launches('12.8', 'sm_80')} fine", gpus="A100, T4", shard="1/1"
    )
    assert status == 1 and "no-kernel-image" in summary and (tmp_path / "cuarch-run/junit.xml").exists()


def test_the_action_posts_the_diff_even_after_a_failed_audit(tmp_path):
    status, summary = run_action(tmp_path, path=NEW, baseline=OLD, gpus="A100")
    assert status == 1 and "no-kernel-image" in summary and "coverage-lost" in summary


def test_the_action_traces_a_pull_request_from_a_shallow_checkout(tmp_path):
    makefile = "all:\n\tnvcc -c k.cu -gencode arch=compute_90,code=sm_90 {}\n"
    origin = write(tmp_path / "origin", {"k.cu": "", "Makefile": makefile.format("-arch=sm_80")})
    commit(origin)
    base = run("git", "rev-parse", "HEAD", cwd=origin).stdout.strip()
    commit(write(origin, {"Makefile": makefile.format("")}))
    run("git", "clone", "-q", "--depth", "1", origin.as_uri(), tmp_path / "checkout")
    status, summary = run_action(
        tmp_path / "checkout", trace=".", cuda="12.8", command="make all", since=base
    )
    assert status == 1 and "coverage-lost" in summary and "A100" in summary and "k.cu" in summary


def test_the_action_and_the_hook_stop_a_lock_file_that_loses_a_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = write(tmp_path / "project", {"fleet.txt": "A100@535\n"})
    for file, data in (gpu_wheel("mylib", "1", A100_CUDA_12), gpu_wheel("mylib", "2", A100_CUDA_13)):
        (project / file).write_bytes(data)
        commit(write(project, {"pylock.toml": pylock((file, data))}))
    status, summary = run_action(project, path="pylock.toml", fleet="fleet.txt", since="HEAD~")
    assert status == 1 and "coverage-lost" in summary and "mylib==1" in summary
    hook = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    config = {"repos": [{"repo": "local", "hooks": [hook | {"args": ["--fleet", "fleet.txt"]}]}]}
    write(project, {".pre-commit-config.yaml": yaml.safe_dump(config)})
    done = run(sys.executable, "-m", "pre_commit", "run", "--all-files", cwd=project, status=1)
    assert "too old for `mylib` 2" in done.stdout


def test_the_action_reports_a_missing_file(tmp_path):
    status, summary = run_action(tmp_path, path="dist/*.whl")
    assert status == 2 and "dist/*.whl" in summary


@pytest.mark.parametrize(("fatbin", "status"), [("cu128-compute_75+compute_89.fatbin", 0), (NEW.name, 1)])
def test_the_cibuildwheel_line(tmp_path, fatbin, status):
    (block,) = [b for b in blocks((ROOT / "docs/how-to/hooks.md").read_text()) if "audit-command" in b.text]
    command = tomllib.loads(block.text)["tool"]["cibuildwheel"]["linux"]["audit-command"]
    wheel = tmp_path / "p-1.0-cp312-cp312-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(CASES / "fatbins" / fatbin, "p/kernels.fatbin")
    assert "8.0" in run("sh", "-c", command.replace("{wheel}", str(wheel)), status=status).stdout
