"""Reads the fenced blocks of a Markdown page. tests/e2e/test_docs.py says what is done with them."""

import difflib
import re
import shlex
from dataclasses import dataclass, field

FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


def line_pattern(line):
    return ".*".join(map(re.escape, line.split("...")))


@dataclass
class Step:
    command: str
    output: list = field(default_factory=list)
    line: int = 0  # the index, in the page, of the first line of output

    def matches(self, actual):
        pattern = "".join(
            r"(?:.*\n)*?" if line.strip() == "..." else line_pattern(line) + "\n"
            for line in trimmed(self.output)
        )
        return re.fullmatch(pattern, "".join(line + "\n" for line in trimmed(actual))) is not None

    def refreshed(self, actual):
        """The new output, which still leaves out what the old one did."""
        rest, fresh, leaves_out = trimmed(actual), [], False
        for line in trimmed(self.output):
            if line.strip() == "...":
                leaves_out = True
                continue
            same = [each for each in rest if re.fullmatch(line_pattern(line), each)]
            alike = same or difflib.get_close_matches(line, rest, n=1, cutoff=0.5)
            if alike:
                at = rest.index(alike[0])
                fresh += ["..."] if leaves_out else rest[:at]
                fresh.append(line if same else alike[0])
                rest, leaves_out = rest[at + 1 :], False
        return fresh + (["..."] if leaves_out else rest)


@dataclass
class Block:
    language: str
    attributes: dict
    lines: list
    line: int  # the index, in the page, of its first line
    indent: str

    @property
    def text(self):
        return "".join(line + "\n" for line in self.lines)

    def steps(self):
        steps, continued = [], False
        for index, line in enumerate(self.lines, self.line + 1):
            if continued:
                steps[-1].command += "\n" + line
                steps[-1].line = index
            elif line.startswith("$ "):
                steps.append(Step(line[2:], line=index))
            else:
                assert steps, f"line {index}: a console block starts with `$ `"
                steps[-1].output.append(line)
                continue
            continued = line.endswith("\\")
        return steps


def trimmed(lines):
    return [line.rstrip() for line in "\n".join(lines).strip("\n").splitlines()]


def blocks(text):
    for match in FENCE.finditer(text):
        indent, info, body = match.groups()
        language, *words = shlex.split(info) or [""]
        attributes = dict(word.split("=", 1) for word in words if "=" in word)
        lines = [line.removeprefix(indent) for line in body.splitlines()]
        yield Block(language, attributes, lines, text.count("\n", 0, match.start(3)), indent)


def prose(text):
    return FENCE.sub("", text)
