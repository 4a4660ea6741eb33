"""What --help shows and hides, and that every released name is still taken."""

import re

import pytest
from help_reader import flags_of, help_pages, leaf_commands
from support import cuarch

HIDDEN = ["--add-source", "--listed-source", "--cmake-var", "--cmake-targets"]

# The commands, flags and formats of a15a903. A flag that takes a value ends in `=`.
MANIFEST = "-m= --manifest="
CELL = f"{MANIFEST} --variant= --platform= --torch= --python= --axis="
RELEASED_FLAGS = {
    "archs": "--cuda= --nvcc= --to= --strict --facts=",
    "audit": f"{MANIFEST} --gpu= --driver= --strict --kernels --filter= --stubs --max-size= --variant= "
    "--platform= --archs= --module= --exclude= --top= --facts=",
    "check": f"{MANIFEST} --since= --strict --compile --compile= --nvcc= --install --flags= --jobs= -j=",
    "cmake-dir": "",
    "completion": "",
    "diff": "--gpu= --driver= --strict --exclude= --top= --facts=",
    "doctor": "--log= --here --gpu= --driver= --cuda= --python= --facts=",
    "init": "--output= -o= --stdout --tree --archs= --cuda= --facts=",
    "lock": f"{MANIFEST} --allow-loss",
    "pick": f"{MANIFEST} --index= --torch= --gpu= --driver= --platform= --facts=",
    "plan": f"{MANIFEST} --variant= --platform= --cuda= --nvcc= --ccbin= --archs= --option= --sources "
    "--strict --explain= --group= --module= --add-source= --cmake-var=",
    "release docker-args": f"{CELL} --nightly",
    "release index": f"{MANIFEST} --out= --release --nightly --commit= --variant= --url= --replace",
    "release matrix": f"{CELL} --since=",
    "release pipeline": f"{MANIFEST} --ci= --out= --check --check= --since=",
    "release requirements": f"{CELL} --nightly --args=",
    "release sync": f"{MANIFEST} --check",
    "release verify": f"{MANIFEST} --version= --nightly",
    "release version": CELL,
    "schema": "",
    "size": "--gpu= --max-size= --filter= --exclude= --top= --facts=",
}
RELEASED_FORMATS = {
    "audit x": "markdown html github",
    "check": "markdown html github",
    "diff x y": "markdown html github",
    "doctor --log x": "markdown",
    "pick -m x": "markdown",
    "plan": "markdown html flags header cmake",
    "release docker-args": "env",
    "release matrix": "markdown github variants",
    "release verify x": "markdown pypi",
    "size x": "markdown html",
}


def sections(command):
    """{heading: the first word of each row}"""
    found = re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", help_pages()[command].split("Examples:")[0])
    return {heading: re.findall(r"(?m)^  (\S+)", rows) for heading, rows in found}


@pytest.mark.parametrize("command", RELEASED_FLAGS)
def test_every_released_flag_is_taken(command):
    words = RELEASED_FLAGS[command].replace("=", " x").split()
    # The first word that the command doesn't know is the one that it names.
    done = cuarch(*command.split(), *words, "--format", "json", "--last", status=2)
    assert done.stderr.startswith(f"error: `cuarch {command}` has no flag `--last`")


@pytest.mark.parametrize("command", RELEASED_FORMATS)
def test_every_released_format_is_taken(command, tmp_path):
    def is_refused(name):
        return "has no `--format" in cuarch(*command.split(), "--format", name, cwd=tmp_path, status=2).stderr

    names = ["table", "json", *RELEASED_FORMATS[command].split(), "pdf"]
    assert list(filter(is_refused, names)) == ["pdf"]


def test_commands_that_need_no_manifest_come_first():
    groups = sections("")
    assert groups["Start with these"] == ["audit", "trace", "run", "doctor"]
    assert list(groups)[:3] == [
        "Start with these",
        "Compare, choose and shrink packages",
        "With a manifest (cuarch.toml)",
    ]
    assert set(leaf_commands()) > set(RELEASED_FLAGS)


def test_no_command_shows_its_flags_in_one_long_list():
    for command in leaf_commands():
        assert max(map(len, sections(command).values())) <= 8, command
        assert list(sections(command))[-1] == "General"


def test_flags_for_cmake_and_python_are_never_offered():
    offered = [*help_pages().values(), *(cuarch("completion", s).stdout for s in ("bash", "zsh", "fish"))]
    for flag in HIDDEN:
        assert not any(flag[2:] in text for text in offered)
        assert flag not in cuarch("plan", flag + "x", status=2).stderr.partition("hint:")[2]
        assert "no flag `--last`" in cuarch("plan", flag, "x", "--last", status=2).stderr
    assert "--sources" in flags_of("plan")
    assert "cmake" not in help_pages()["plan"]


def test_each_way_of_asking_gives_the_same_page():
    pages = help_pages()
    assert cuarch("help").stdout == cuarch("-h").stdout == cuarch(status=2).stderr == pages[""]
    assert cuarch("release", status=2).stderr == pages["release"]
    assert cuarch("help", "release", "index").stdout == pages["release index"]
    assert cuarch("trace", ".", "--cuda", "12.8", "-h", "--", "make").stdout == pages["trace"]


def test_help_fits_a_terminal():
    for command in ("", "audit", "trace"):
        page = cuarch(*command.split(), "--help", env={"COLUMNS": 70}).stdout
        assert max(map(len, page.split("Examples:")[0].splitlines())) <= 70
        assert page.split() == help_pages()[command].split()
