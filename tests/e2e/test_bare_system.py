"""Installing without root, on a Debian that has only Python, git and a C++ compiler.

Making that system needs root and debootstrap. CUARCH_TEST_BARE_ROOT names one that was made before.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from run_support import launches
from support import CASES, ROOT, run, toolkit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.getuid() != 0, reason="chroot needs root")]

NOBODY = 65534
NETWORK_FILES = ["etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"]
CERTIFICATES = ["PIP_CERT", "SSL_CERT_FILE"]
USE = """
cd && mkdir project && cd project && touch k.cu
cuarch trace --cuda 12.8 --gpu H100 -- nvcc -c k.cu -arch=sm_90
cuarch audit /given/cu128-sm_90.fatbin --gpu H100
LD_LIBRARY_PATH=/given cuarch run --gpu H100 -- /given/launches fine
"""


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    root = Path(os.environ.get("CUARCH_TEST_BARE_ROOT") or tmp_path_factory.mktemp("debian"))
    if not (root / "etc").exists():
        if not shutil.which("debootstrap"):
            pytest.skip("not installed: apt-get install debootstrap")
        packages = "--include=python3-venv,g++,git,ca-certificates"
        run("debootstrap", "--variant=minbase", packages, "bookworm", root, timeout=3600)
    for name in NETWORK_FILES:
        shutil.copy(Path("/", name), root / name)
    given = root / "given"
    shutil.rmtree(given, ignore_errors=True)
    given.mkdir()
    shutil.copy(CASES / "fatbins/cu128-sm_90.fatbin", given)
    shutil.copy(launches("12.8", "sm_90"), given / "launches")
    shutil.copy(next(toolkit("12.8").glob("**/libcudart.so.12")), given)
    run("git", "clone", "-q", ROOT, given / "repository")
    run(sys.executable, "-m", "build", "--sdist", "-o", given, given / "repository")
    run("chown", "-R", NOBODY, given)
    return root


def as_nobody(root, script):
    home = root / "home/nobody"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    mounts = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec "$@"'
    variables = ["HOME=/home/nobody", "PATH=/home/nobody/env/bin:/usr/bin:/bin"]
    variables += [f"{name}=/{NETWORK_FILES[-1]}" for name in CERTIFICATES]
    inside = ["chroot", f"--userspec={NOBODY}:{NOBODY}", root, "env", "-i", *variables, "sh", "-ec", script]
    return run("unshare", "--mount", "sh", "-c", mounts, root, *inside, timeout=3600).stdout


@pytest.mark.parametrize("source", ["git+file:///given/repository", "/given/*.tar.gz", "/given/*.whl"])
def test_one_command_installs_a_program_that_answers_all_three_questions(system, source, tmp_path):
    if source.endswith(".whl"):
        built = os.environ.get("CUARCH_TEST_WHEEL")
        built = built or run(ROOT / "scripts/wheel", tmp_path, timeout=3600).stdout.splitlines()[-1]
        shutil.copy(built, system / "given")
    output = as_nobody(system, f"python3 -m venv ~/env && pip install -q {source}\n{USE}")
    assert output.count(" runs ") >= 3
