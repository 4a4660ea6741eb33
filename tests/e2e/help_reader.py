"""The program's commands, as its own --help tells them."""

import re
from functools import cache

from support import cuarch


@cache
def help_pages(command=""):
    """{"": help, "plan": help, "release matrix": help, ...}"""
    text = cuarch(*command.split(), "--help").stdout
    pages = {command: text}
    names = re.findall(r"(?m)^  ([a-z][\w-]*)  ", text.split("Examples:")[0])
    names += [name for line in re.findall(r"(?m)^Also: (.*)", text) for name in line.split(", ")]
    for name in names:
        pages |= help_pages(f"{command} {name}".strip())
    return pages


def flags_of(command):
    rows = re.findall(r"(?m)^  ((?:--?\w[\w-]*,? *)+)", help_pages()[command].split("Examples:")[0])
    return {flag for row in rows for flag in re.findall(r"-[\w-]+", row)}


def leaf_commands():
    names = [name for name in help_pages() if name]
    return [name for name in names if not any(other.startswith(name + " ") for other in names)]
