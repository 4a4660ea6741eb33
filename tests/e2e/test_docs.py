"""Holds the docs to the program.

A `console` block is run: `$ command` lines, each followed by its output, in which `...` stands for any text
or, alone on a line, any lines. A command must exit with 1 if the page shows an `error:` for it, and else with
0. Any other status must be shown, by `$ echo $?` as the next command.

A page is one shell, in a fresh folder with examples/, scripts/ and tests/cases/. A block with title="PATH" is
written to that file. needs="cuda-12.8", "cmake-4.5.1", "corpus", "torch", "xformers" or "gpu" provides that,
or skips the block. needs="large" marks a download of hundreds of megabytes, which is made only with the
corpus at hand. In all other code, the commands and flags must exist. CUARCH_UPDATE_DOCS=1 rewrites the
outputs that differ.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from docs_reader import blocks, prose
from help_reader import flags_of, help_pages, leaf_commands
from support import ROOT, TOOLKITS, run, write
from torch_support import torch_environment

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
END = "end-of-step"
GIT_IDENTITY = {"GIT_AUTHOR_NAME": "test", "GIT_COMMITTER_NAME": "test", "EMAIL": "test@localhost"}


def provide(need, folder):
    """The variables that meet a need, or None if this machine can't."""
    if need.startswith(("cuda-", "cmake-")):
        is_cuda = need.startswith("cuda-")
        program = TOOLKITS / need.removeprefix("cuda-") / "bin" / ("nvcc" if is_cuda else "cmake")
        if not program.exists():
            return None
        # Only that program goes on PATH, since a toolkit may have its own gcc beside it.
        shim = folder.parent / need / program.name
        shim.parent.mkdir(exist_ok=True)
        shim.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n')
        shim.chmod(0o755)
        return {"PATH": shim.parent} | ({"CUDACXX": program} if is_cuda else {})
    corpus = Path(os.environ.get("CUARCH_TEST_CORPUS", ROOT / "build/corpus")).resolve()
    if need == "large":
        return {} if corpus.is_dir() else None
    if need == "corpus":
        if not (folder / "corpus").is_symlink():
            (folder / "corpus").symlink_to(corpus)
        return {} if corpus.is_dir() else None
    if need in ("torch", "xformers"):
        variables = torch_environment("2.11" if need == "torch" else "2.7")
        return variables and {name: value for name, value in variables.items() if name != "PYTHONPATH"}
    assert need == "gpu", f"unknown need: {need}"
    return {} if shutil.which("nvidia-smi") else None


def block_script(block, variables):
    """Runs the steps with the variables set, and marks the end of each one's output."""
    lines = []
    for name, value in variables:
        rest = ':"$PATH"' if name == "PATH" else ""
        lines.append(f"export {name}={shlex.quote(str(value))}{rest}")
    for step in block.steps():
        lines.append(f'(exit "$last")\n{step.command}\nlast=$?; printf "\\n{END} %s\\n" "$last"')
    lines += ['PATH="$plain_path"' if name == "PATH" else f"unset {name}" for name, _ in variables]
    return lines


def transcript(text, folder):
    """Runs a page. Returns (block, step, output, status) for each step, and the needs that were missing."""
    script, steps, missing = ["exec 2>&1 </dev/null; last=0; plain_path=$PATH"], [], set()
    for block in blocks(text):
        if title := block.attributes.get("title"):
            path = shlex.quote(title)
            script.append(f'mkdir -p "$(dirname {path})"; printf %s {shlex.quote(block.text)} >{path}')
        elif block.language == "console":
            provided = {need: provide(need, folder) for need in block.attributes.get("needs", "").split()}
            if lacking := {need for need, variables in provided.items() if variables is None}:
                missing |= lacking
                continue
            script += block_script(block, [pair for each in provided.values() for pair in each.items()])
            steps += [(block, step) for step in block.steps()]
    (folder.parent / "page.sh").write_text("\n".join(script) + "\n")
    output = run(
        "bash",
        folder.parent / "page.sh",
        cwd=folder,
        env={"PYTHONPATH": ROOT / "python"} | GIT_IDENTITY,
        status=None,
    ).stdout
    results = re.findall(rf"(?s)(.*?)\n{END} (\d+)\n", output)
    assert len(results) == len(steps), f"the page's shell stopped early:\n{output}"
    return [
        (block, step, out.splitlines(), int(status))
        for (block, step), (out, status) in zip(steps, results, strict=True)
    ], missing


def problems_of(results):
    for index, (_, step, output, status) in enumerate(results):
        asks_status = index + 1 < len(results) and results[index + 1][1].command == "echo $?"
        expected = 1 if re.search(r"(?m)^error:", "\n".join(step.output)) else 0
        if not step.matches(output):
            yield f"line {step.line}: `{step.command}` prints:\n" + "\n".join(output)
        elif status != expected and not asks_status:
            yield f"line {step.line}: `{step.command}` exits with {status}, not {expected}"


def updated(text, results):
    lines = text.split("\n")
    for block, step, output, _ in reversed(results):
        if not step.matches(output):
            fresh = [(block.indent + line).rstrip() for line in step.refreshed(output)]
            lines[step.line : step.line + len(step.output)] = fresh
    return "\n".join(lines)


@each_page
def test_commands_print_what_the_page_shows(page, tmp_path):
    folder = tmp_path / "cuarch"
    for name in ("examples", "scripts", "tests/cases"):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("build", "*.so"))
    text = page.read_text()
    results, missing = transcript(text, folder)
    if os.environ.get("CUARCH_UPDATE_DOCS") and updated(text, results) != text:
        page.write_text(updated(text, results))
        pytest.fail("the page was rewritten: read the diff, and run again")
    problems = list(problems_of(results))
    assert not problems, "\n\n".join(problems)
    if missing:
        pytest.skip(f"{len(results)} commands passed; others need {', '.join(sorted(missing))}")


def test_a_wrong_output_or_status_is_caught(tmp_path):
    page = "```console\n$ echo one two\none ...\n$ echo three\nfour\n$ false\n$ false\n$ echo $?\n1\n```\n"
    (tmp_path / "page").mkdir()
    results, _ = transcript(page, tmp_path / "page")
    assert list(problems_of(results)) == [
        "line 4: `echo three` prints:\nthree",
        "line 6: `false` exits with 1, not 0",
    ]
    assert updated(page, results) == page.replace("four", "three")


@pytest.mark.parametrize(("status", "is_caught"), [(0, True), (1, False), (2, True), (139, True)])
def test_a_shown_error_means_status_1(tmp_path, status, is_caught):
    page = f"```console\n$ echo error: no; (exit {status})\nerror: no\n```\n"
    (tmp_path / "page").mkdir()
    results, _ = transcript(page, tmp_path / "page")
    assert bool(list(problems_of(results))) == is_caught


@pytest.mark.parametrize(("shown", "is_caught"), [("2", False), ("1", True)])
def test_another_status_is_shown_exactly(tmp_path, shown, is_caught):
    page = f"```console\n$ echo error: no; (exit 2)\nerror: no\n$ echo $?\n{shown}\n```\n"
    (tmp_path / "page").mkdir()
    results, _ = transcript(page, tmp_path / "page")
    assert bool(list(problems_of(results))) == is_caught


def command_lines(text):
    """What follows `cuarch` wherever it starts a command in code that is not run."""
    code = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose(text))]
    for block in blocks(text):
        if block.language != "console":
            code += [
                re.sub(r"(^|\s)(#|//) .*", "", line) for line in block.text.replace("\\\n", " ").split("\n")
            ]
    start = r"""(?:^\s*(?:- |\$ |RUN )?|\$\(|[|&;] |(?:run|entry|command)\w*(?::| =) ["']?)"""
    return [rest for line in code for rest in re.findall(start + r"cuarch ([a-z-][^|;&)]*)", line)]


@each_page
def test_commands_and_flags_exist(page):
    for line in command_lines(page.read_text()):
        words = line.replace("\\", "").split()
        command = next((name for n in (2, 1) if (name := " ".join(words[:n])) in help_pages()), "")
        assert command or line.startswith("-"), f"no such command: cuarch {line}"
        if command in leaf_commands():
            unknown = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", line)) - flags_of(command)
            assert not unknown, f"no such flag in: cuarch {line}"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """(link, the file that it names, its anchor) for each link within the repository."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page.read_text())):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        link
        for link, target, anchor in links_of(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


@each_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_or_anchor_is_caught(tmp_path):
    text = "# The `[a]` key\n[1](#the-a-key) [2](#other) [3](page.md#the-a-key) [4](gone.md)\n"
    assert broken_links(write(tmp_path, {"page.md": text}) / "page.md") == ["#other", "gone.md"]


def test_the_index_links_every_page():
    index = ROOT / "docs/README.md"
    linked = {target for _, target, _ in links_of(index)} | {index}
    assert [page for page in ROOT.glob("docs/**/*.md") if page not in linked] == []


def test_the_figures_of_the_readme_stand_on_the_page_of_figures():
    def numbers(text):
        return set(re.findall(r"\d+(?:[.,]\d+)*", text))

    headlines = (ROOT / "README.md").read_text().split("## Figures")[1].split("## Limits")[0]
    assert numbers(headlines)
    assert numbers(headlines) <= numbers((ROOT / "docs/figures.md").read_text())


def test_the_pages_that_the_code_names_exist():
    folders = ("src", "python", "cmake", "data", "scripts", "bench")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    text = "".join(path.read_text(errors="replace") for path in files if path.suffix != ".pyc")
    named = set(re.findall(r"(?<![\w/.])docs/[\w/-]+\.md", text))
    assert named
    assert [name for name in named if not (ROOT / name).is_file()] == []
