#!/usr/bin/env python3
"""Times `cuarch check` on vLLM's 38 groups with 8 variants, and on ten times the groups.

Usage: bench/check.py [PROGRAM]

The peer is `cmake -P` on an empty script: the least that any check written in CMake could take.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLKITS = ["11.8", "12.4", "12.6", "12.8", "12.9", "13.0", "13.2", "13.4"]
RUNS = 40


def manifest(copies: int) -> str:
    text = (ROOT / "examples/vllm/2026-08/cuarch.toml").read_text()
    names = tomllib.loads(text)["kernels"]
    head, rest = text.split("[kernels]\n")
    inline, tables = rest.split("[variants.")[0].split("[kernels.", 1)

    def repeat(part: str) -> str:
        pattern = re.compile(r"\b(" + "|".join(names) + r")\b")
        return "".join(pattern.sub(rf"\1_{copy}", part) for copy in range(copies))

    variants = "".join(f'[variants.cu{v.replace(".", "")}]\ncuda = "{v}"\n' for v in TOOLKITS)
    return f"{head}[kernels]\n{repeat(inline)}{repeat('[kernels.' + tables)}{variants}"


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def megabytes(command: list[str]) -> float:
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1000


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "build/release/bin/cuarch")
    with tempfile.TemporaryDirectory() as scratch:
        commands = {"cmake -P": ["cmake", "-P", "/dev/null"]}
        for copies in (1, 10):
            folder = Path(scratch, str(copies))
            folder.mkdir()
            (folder / "cuarch.toml").write_text(manifest(copies))
            subprocess.run([program, "lock", "-m", folder], stdout=subprocess.DEVNULL, check=True)
            commands[f"{38 * copies} groups"] = [program, "check", "-m", str(folder)]
        rounds = [{name: seconds(command) for name, command in commands.items()} for _ in range(RUNS)]
        medians = {name: statistics.median(one[name] for one in rounds) for name in commands}
        for name, command in commands.items():
            ratio = medians[name] / medians["cmake -P"]
            print(
                f"{name:12}{medians[name] * 1000:7.1f} ms{megabytes(command):7.1f} MB{ratio:7.2f} x the peer"
            )
        print(f"ten times the groups take {medians['380 groups'] / medians['38 groups']:.1f} times as long")


if __name__ == "__main__":
    main()
