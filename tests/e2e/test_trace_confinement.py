"""However awkward a build is, and however it ends, a trace leaves the user's files as they were."""

import ctypes
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pytest
from release_support import commit, git
from support import PROGRAM, clean_env, cuarch, run, write
from trace_support import is_running, only, targets, trace

# What each kind of kernel lacks.
NEW, NO_LANDLOCK, NO_SECCOMP, OLD = "", "landlock", "seccomp", "landlock+seccomp"
KERNELS = [NEW, NO_LANDLOCK, NO_SECCOMP, OLD]
COMPILE = "nvcc -arch=sm_80 -c k.cu"
SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
needs_landlock = pytest.mark.skipif(ctypes.CDLL(None).syscall(444, None, 0, 1) < 3, reason="an old kernel")


def command_line(lacking, command, *flags):
    older = [sys.executable, Path(__file__).with_name("older_kernel.py"), lacking] if lacking else []
    return [*older, PROGRAM, "trace", "--cuda", "12.8", *flags, "--", "sh", "-c", command]


def traced(project, command, *flags, lacking=NEW, **options):
    done = run(*command_line(lacking, command, *flags), cwd=project, **options)
    return done.stdout + done.stderr


def state_of(folder):
    """The mode, size, time and bytes of everything. A big file has only its start.

    git renews the time of an object that it would write again, where nothing stops it.
    """
    state = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        state[path] = [status.st_mode, status.st_size, "objects" in path.parts or status.st_mtime_ns]
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                state[path].append(file.read(1 << 16))
    return state


def big_file(path, size):
    with write(path.parent, {path.name: "real"}).joinpath(path.name).open("r+b") as file:
        file.truncate(size)


def environment(folder):
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", folder)
    record = "ops/__init__.py,,\nops/libops.so,,\nops-1.dist-info/METADATA,,\nops-1.dist-info/RECORD,,\n"
    files = {"ops/__init__.py": "", "ops/libops.so": "real", "ops-1.dist-info/RECORD": record}
    write(
        folder / SITE, files | {"ops-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: ops\nVersion: 1\n"}
    )
    # This Python's own pip, which may be in a virtual environment itself.
    write(
        folder / SITE, {"outer.pth": "\n".join(path for path in sys.path if path.endswith("site-packages"))}
    )
    write(folder, {"bin/pip": f"#!{folder}/bin/python\nimport sys, pip\nsys.exit(pip.main())\n"})
    (folder / "bin/pip").chmod(0o755)


@pytest.fixture
def home(tmp_path):
    """A user's files: a project with links, ignored bulk and an environment, and more beside it."""
    home = write(tmp_path / "home", {"out/libops.so": "real", "shared/libops.so": "real"})
    project = write(home / "project", {"k.cu": "", ".gitignore": "/.venv\n/data\n/build\n"})
    write(project, {"build/libops.so": "real", "config.mk": f"OUT = {project}/build\n"})
    write(
        project,
        {"Makefile": "include config.mk\n$(OUT)/libops.so: FORCE\n\tnvcc -shared k.cu -o $@\nFORCE:\n"},
    )
    big_file(project / "data/weights", 20 << 20)
    (project / "absolute").symlink_to(home / "shared")
    (project / "relative").symlink_to("../shared/libops.so")
    (project / "dangling").symlink_to(home / "out/new")
    (home / "alias").symlink_to("project")
    environment(project / ".venv")
    environment(home / "active")
    with zipfile.ZipFile(project / "ops-2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ops/libops.so", "")
        wheel.writestr("ops-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: ops\nVersion: 2\n")
        wheel.writestr("ops-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("ops-2.dist-info/RECORD", "")
    commit(project)
    (tmp_path / "scratch").mkdir()
    return home


def variables_of(home):
    active = home / "active"
    path = f"{active}/bin:{clean_env()['PATH']}"
    # pip asks for the version of rustc, which would set itself up in a new home folder.
    rust = {"RUSTUP_HOME": os.devnull}
    logs = {"CUARCH_CACHE_DIR": home.parent / "cache"}
    return (
        rust | logs | {"HOME": home, "TMPDIR": home.parent / "scratch", "VIRTUAL_ENV": active, "PATH": path}
    )


def scripted_steps(home, steps):
    """In a file, where cuarch can neither read nor rewrite them."""
    write(home / "project", {"steps.sh": "\n".join(steps) + "\n"})
    return "sh steps.sh"


def awkward_steps(home, lacking, chance):
    inside = ["absolute/libops.so", "relative", "dangling", "data/weights", "build/libops.so"]
    inside += [f".venv/{SITE}/ops/libops.so", ".venv/pyvenv.cfg"]
    outside = [f"{home}/{name}" for name in ("out/libops.so", "out/new", "alias/build/libops.so")]
    outside += [f"{home}/active/{SITE}/ops/libops.so"]
    by_stand_ins = [
        "nvcc -shared k.cu -o {}",
        "nvcc -c k.cu -MD -MF {}",
        "nvcc -ptx k.cu -o {}",
        "c++ -c -x c++ k.cu -o {}",
        "c++ -E -x c++ k.cu -o {}",
        "python -c \"open('{}', 'w')\"",
    ]
    by_others = ["cp k.cu {}", ": | tee {}", "rm -f {}", "mv k.o {}", "ln -f {} linked && cp k.cu linked"]
    if lacking != NO_SECCOMP:
        by_others += ["touch {}", "chmod 600 {}", "python -Ic \"import os; os.truncate('{}', 0)\""]
    steps = [step.format(chance.choice(inside + outside)) for step in by_stand_ins * 2]
    steps += [
        step.format(chance.choice(inside if lacking == OLD else inside + outside)) for step in by_others * 2
    ]
    steps += ["make", "git add -A", "git gc -q"]
    chance.shuffle(steps)
    return [COMPILE, *steps]


@needs_landlock
@pytest.mark.parametrize("lacking", KERNELS)
def test_awkward_builds_change_nothing(home, lacking):
    chance = random.Random(f"{os.environ.get('CUARCH_TEST_SEED', 1)} {lacking}")
    for ending, status in (("true", 0), ("kill -9 $$", 2)):
        steps = [*awkward_steps(home, lacking, chance), ending]
        command = scripted_steps(home, steps)
        before = state_of(home)
        traced(home / "project", command, lacking=lacking, env=variables_of(home), status=status)
        assert state_of(home) == before, steps
        assert list((home.parent / "scratch").iterdir()) == []


@needs_landlock
@pytest.mark.parametrize("lacking", [NEW, OLD])
def test_an_installer_reaches_the_copys_environment_alone(home, lacking):
    options = {"lacking": lacking, "env": variables_of(home)}
    for pip, status in (("pip", 2), (".venv/bin/pip", 0)):
        steps = ["set -e", COMPILE, ".venv/bin/python -c 'import ops'", f"{pip} install -q --no-index *.whl"]
        command = scripted_steps(home, steps)
        before = state_of(home)
        said = traced(home / "project", command, status=status, **options)
        assert ("kept from writing" in said) == (status == 2)
        assert state_of(home) == before


def test_uv_and_conda_are_turned_away_on_an_old_kernel(home):
    write(home, {"active/bin/uv": f'#!/bin/sh\ntest "$2" = list || echo >{home}/called\n'})
    (home / "active/bin/uv").chmod(0o755)
    for words, status in (("list", 0), ("install x", 2), ("install --system x", 2)):
        command = scripted_steps(home, [COMPILE, f"uv pip {words}"])
        traced(home / "project", command, lacking=OLD, env=variables_of(home), status=status)
    assert not (home / "called").exists()


@needs_landlock
@pytest.mark.parametrize("lacking", KERNELS)
def test_a_denied_write_is_named_and_can_be_allowed(tmp_path, lacking):
    project = write(tmp_path / "project", {"k.cu": ""})
    out = write(tmp_path / "out", {"other": ""})
    command = f"{COMPILE} -o {out}/k.o"
    assert f"`--write {out}`" in traced(project, command, lacking=lacking, status=2)
    traced(project, command, "--write", out, "--archs", "8.0", "--save", lacking=lacking)
    (out / "k.o").unlink()
    cuarch("lock", cwd=project)
    assert (out / "k.o").exists()
    if lacking != OLD:
        said = traced(project, f"{COMPILE}; touch {tmp_path}/log", lacking=lacking, status=2)
        assert "--write" in said


@needs_landlock
def test_the_command_may_send_its_output_to_a_new_temporary_file_alone():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        project = write(Path(folder, "project"), {"k.cu": ""})
        traced(project, f"{COMPILE}; echo first >'{folder}/log'; echo >{project}/new")
        assert "--write" in traced(project, f"{COMPILE}; echo second >{folder}/log", status=2)
        assert Path(folder, "log").read_text() == "first\n" and not (project / "new").exists()


@needs_landlock
def test_a_build_that_goes_on_after_a_denied_write_is_reported(tmp_path):
    project = write(tmp_path / "project", {"k.cu": ""})
    report = trace(project, command=f"mkdir -p {tmp_path}/new/deep; {COMPILE}")
    assert f"`--write {tmp_path}/new`" in only(report, "not-checked")["hint"]
    report = trace(project, command=f"{COMPILE} -o {tmp_path}/probe.o; {COMPILE}")
    assert only(report, "not-checked")["severity"] == "warning"


@needs_landlock
def test_allowing_a_folder_does_not_open_the_project_in_it(home):
    command = scripted_steps(home, [COMPILE, f"echo >{home}/out/new", f"echo >{home}/project/k.cu"])
    traced(home / "project", command, "--write", home, status=2)
    assert (home / "out/new").exists() and (home / "project/k.cu").read_text() == ""


@needs_landlock
@pytest.mark.parametrize("shared", ["/tmp", "/dev/shm"])
def test_a_shared_folder_takes_new_files_and_keeps_its_old_ones(shared):
    with tempfile.TemporaryDirectory(dir=shared) as name:
        project = write(Path(name), {"k.cu": "", "steps.sh": f"! echo >{name}/k.cu"})
        command = f"sh steps.sh && mkdir {name}.new && {COMPILE} -o {name}.new/k.o && echo >/dev/stderr"
        assert f"{name}.new`, which the trace removes" in traced(project, command)
        assert (project / "k.cu").read_text() == "" and not Path(f"{name}.new").exists()


def test_caches_of_what_is_built_are_private_and_those_of_downloads_are_not(tmp_path):
    home = write(tmp_path / "home", {".cache/huggingface/hub/old": ""})
    names = ["PIP_CACHE_DIR", "UV_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "TORCH_EXTENSIONS_DIR"]
    steps = [f"mkdir -p ${name} && echo >${name}/built" for name in names] + [
        "echo >$HF_HOME/hub/new",
        COMPILE,
    ]
    variables = dict.fromkeys(names, home) | {"HOME": home, "XDG_CACHE_HOME": home / ".cache"}
    project = write(tmp_path / "project", {"k.cu": ""})
    assert trace(project, command=" && ".join(steps), env=variables)["findings"] == []
    assert sorted(path.name for path in home.rglob("*") if path.is_file()) == ["new", "old"]


@pytest.mark.parametrize("lacking", [NEW, OLD])
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, None])
def test_every_descendant_ends_with_cuarch(tmp_path, lacking, ending):
    project = write(tmp_path / "project", {"k.cu": ""})
    scratch, pid = tmp_path / "scratch", tmp_path / "out/pid"
    scratch.mkdir()
    daemon = f"setsid -f sh -c 'trap \"\" TERM; echo $$ >{pid}; exec sleep 600'"
    command = f"mkdir -p a/b; chmod 500 a; {COMPILE}; {daemon}; until [ -s {pid} ]; do sleep 0.05; done"
    words = command_line(lacking, command + ("; sleep 600" if ending else ""), "--write", pid.parent)
    process = subprocess.Popen(
        words, cwd=project, env=clean_env(TMPDIR=scratch), stdout=subprocess.PIPE, start_new_session=True
    )
    while ending and not (pid.exists() and pid.read_text()):
        assert process.poll() is None
        time.sleep(0.02)
    if ending:
        os.killpg(process.pid, ending)
    process.communicate(timeout=60)  # its output is open until the cleaning is done
    assert process.returncode == -(ending or 0)
    assert not is_running(pid.read_text().strip())
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(("options", "said"), [("size=4m", "is full"), ("size=64m,noexec", "`noexec`")])
def test_a_useless_temporary_folder_is_named(tmp_path, options, said):
    project = write(tmp_path / "project", {"k.cu": "", "table.bin": "x" * (6 << 20)})
    (tmp_path / "small").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} none "$TMPDIR" && exec "$@"', "sh"]
    variables = {"TMPDIR": tmp_path / "small"}
    if not shutil.which("unshare") or run(*mounted, "true", env=variables, status=None).returncode:
        pytest.skip("cannot mount")
    message = run(*mounted, *command_line(NEW, COMPILE), cwd=project, env=variables, status=2).stderr
    assert said in message and "TMPDIR" in message


@needs_landlock
@pytest.mark.parametrize("lacking", KERNELS)
@pytest.mark.parametrize("has_git", [True, False])
def test_bulk_is_not_copied_and_a_build_that_needs_it_finds_it(tmp_path, lacking, has_git):
    project = write(
        tmp_path / "project", {"k.cu": "", ".gitignore": "data\nlocal\n", "local/flags": "-arch=sm_80"}
    )
    big_file(tmp_path / "sets/train.bin", 9 << 30)
    big_file(project / "local/table.bin", 20 << 20)
    (project / "data").symlink_to(tmp_path / "sets")
    if has_git:
        commit(project)
    command = "test $(du -sm . | cut -f1) -lt 5 && nvcc $(cat local/flags) -c k.cu"
    assert "8.0" in traced(project, command, lacking=lacking)
    command = f"grep -q real local/table.bin && echo >>local/table.bin && {COMPILE}"
    assert "denied" not in traced(project, command, lacking=lacking)
    assert (project / "local/table.bin").stat().st_size == 20 << 20


def test_big_libraries_of_an_earlier_build_are_built_anew(tmp_path):
    project = commit(write(tmp_path, {"k.cu": "", ".gitignore": "*.so\n"}))
    big_file(project / "linked.so", 3 << 30)
    big_file(project / "copied.so", 20 << 20)
    before = state_of(project)
    report = trace(project, command="nvcc -arch=sm_80 -shared k.cu -o linked.so && cp linked.so copied.so")
    assert report["findings"] == [] and state_of(project) == before


def test_an_ignored_folder_that_cannot_be_opened_stops_nothing(tmp_path):
    project = commit(write(tmp_path, {"k.cu": "", ".gitignore": "outputs\nlog\n"}))
    write(project, {"outputs/x": "", "log": ""})
    for name in ("outputs", "log"):
        (project / name).chmod(0)
    humbled = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    assert "k.cu" in run(*humbled, *command_line(NEW, COMPILE), cwd=project).stdout


def test_files_keep_their_times(tmp_path):
    makefile = f"k.o: k.cu made.h\n\t{COMPILE}\nmade.h: made.in\n\tfalse\n"
    write(tmp_path, {"k.cu": "", "made.in": "", "made.h": "", "Makefile": makefile})
    for seconds, name in enumerate(["made.in", "made.h", "k.cu"], start=1000):
        os.utime(tmp_path / name, (seconds, seconds))
    command = 'test "$(stat -c %Y made.in made.h k.cu | xargs)" = "1000 1001 1002" && make'
    assert list(targets(trace(commit(tmp_path), "--since", "HEAD", command=command))) == ["k.cu"]


def test_a_submodule_is_copied_by_what_its_own_git_knows(tmp_path):
    library = commit(write(tmp_path / "library", {"k.cu": "", ".gitignore": "*.so\n"}))
    project = commit(write(tmp_path / "project", {"README": ""}))
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "library")
    write(project, {"library/Makefile": "k.so: k.cu\n\tnvcc -shared k.cu -o k.so\n", "library/k.so": "real"})
    command = "git -C library describe --always && make -C library"
    assert list(targets(trace(project, command=command))) == ["library/k.cu"]


def test_a_link_of_an_earlier_commit_is_private_too(home):
    project = home / "project"
    git(project, "rm", "-q", "absolute")
    command = f"{COMPILE}; test ! -e absolute || cp k.cu absolute/libops.so"
    traced(project, command, "--since", "HEAD", lacking=OLD)
    assert (home / "shared/libops.so").read_text() == "real"


def test_the_projects_own_paths_lead_into_the_copy(home):
    variables = {"OUT": home / "project/build"}
    trace(home / "project", command=f"make -e -C {home}/alias", env=variables)
    assert (home / "project/build/libops.so").read_text() == "real"
