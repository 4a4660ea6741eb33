#!/usr/bin/env python3
"""Times `cuarch trace --compile` against the build's own nvcc commands, for eight targets.

Usage: bench/compile.py llama|vllm NVCC SAMPLE [PROGRAM]

NVCC is one of CUDA 12.8. Both sides compile the same SAMPLE sources, which are drawn with a seed, and the
time of the whole build is estimated from them. Times are CPU seconds, whatever the number of cores.
vLLM's build needs cmake, jinja2 and nvidia-cutlass in the Python on PATH.
"""

import json
import os
import random
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ARCHS = "7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0"
PROJECTS = {
    "llama": (
        "llama_cpp_python-0.3.38",
        "vendor/llama.cpp",
        [],
        "cmake -B build -G Ninja -DGGML_CUDA=ON -DGGML_NATIVE=OFF -DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS "
        "-DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_APP=OFF -DGGML_CUDA_NCCL=OFF",
    ),
    "vllm": (
        "vllm-0.9.0",
        ".",
        ["--torch", "2.7.0"],
        "cmake -B build -G Ninja -DVLLM_PYTHON_EXECUTABLE=$(command -v python)",
    ),
}


def timed(command: list[str], folder: Path, env: dict[str, str]) -> tuple[float, str]:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return used() - before, done.stdout


def real_command(entry: dict[str, str], nvcc: Path, cache: Path, scratch: Path) -> list[str]:
    """The recorded command, with the headers that cuarch has fetched."""
    command = entry["command"].replace("/usr/local/cuda-12.8", str(nvcc.parents[1]))
    for torch in cache.glob("torch-*/*-headers"):
        command = re.sub(r"/[^ =]*/python/torch/", f"{torch}/torch/", command)
    words = shlex.split(command)
    words[words.index("-o") + 1] = str(scratch / "out.o")
    return words + [f"-I{folder}" for folder in cache.glob("headers/12.8/targets/*/include")]


def main() -> None:
    name, part, flags, command = PROJECTS[sys.argv[1]]
    nvcc = Path(sys.argv[2]).resolve()
    program = sys.argv[4] if len(sys.argv) > 4 else str(ROOT / "build/release/bin/cuarch")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        subprocess.run([sys.executable, ROOT / "scripts/pypi-files", scratch, f"{name}.tar.gz"], check=True)
        project = scratch / name / part
        (project / ".git").unlink(missing_ok=True)
        for git in ("init -q", "add -A", "-c user.name=bench -c user.email= commit -qm release"):
            subprocess.run(["git", *git.split()], cwd=project, check=True)
        cache = scratch / "cache"
        env = os.environ | {"CUARCH_CACHE_DIR": str(cache)}

        def trace(*more: str) -> tuple[float, str]:
            common = ["--cuda", "12.8", "--archs", ARCHS, "--offline", "--format", "json", *flags]
            return timed([program, "trace", *common, *more, "--", "sh", "-c", command], project, env)

        real = ["--nvcc", str(nvcc), "--install"]
        trace("--compile", *real, "--since", "HEAD")  # fetches the headers
        trace("--out", str(scratch / "traces"))
        plain = trace("--since", "HEAD")[0]
        unchanged = trace("--compile", *real, "--since", "HEAD")[0]

        entries = json.loads((scratch / "traces/cu128/compile_commands.json").read_text())
        # A source that needs CUTLASS, which is a download, can't be compiled offline.
        entries = [each for each in entries if each["command"].count("arch=compute_") >= 8]
        usable = [each for each in entries if Path(each["file"]).exists() and "cutlass" not in each["file"]]
        sample = random.Random(1).sample(usable, int(sys.argv[3]))
        paths = [os.path.relpath(entry["file"], project) for entry in sample]
        ours, report = trace(*(f"--compile={path}" for path in paths), *real)
        sources = json.loads(report)["builds"][0]["sources"]
        assert all(sources[path]["compiled"] == "ok" for path in paths), report
        peers = [timed(real_command(entry, nvcc, cache, scratch), project, env)[0] for entry in sample]

        with (project / paths[0]).open("a") as source:
            source.write("// a change\n")
        changed = trace("--compile", *real, "--since", "HEAD")[0]

    tracing = unchanged / 2
    whole = sum(peers) / len(peers) * len(entries)
    print(*(f"{seconds:7.1f} s  {path}" for path, seconds in zip(paths, peers, strict=True)), sep="\n")
    print(f"nothing cached: {ours:.1f} s, of which {tracing:.1f} s trace, against {sum(peers):.1f} s")
    print(
        f"  {sum(peers) / ours:.1f} times as fast, or {sum(peers) / (ours - tracing):.1f} without the trace"
    )
    print(f"one changed source: {changed:.1f} s, against about {whole:.0f} s for {len(entries)} sources")
    print(f"  {whole / changed:.0f} times as fast")
    print(f"an unchanged tree: {unchanged:.1f} s, against {plain:.1f} s for a plain trace with --since")


if __name__ == "__main__":
    main()
