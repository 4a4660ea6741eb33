"""Times the installed wheel against PyTorch on an H100, and builds of the fallback against both."""

import argparse
import json
import statistics
import sys
from pathlib import Path

import torch
from harness import LAYERS, Contender, Inputs, from_library, make_inputs, microseconds, relative_error
from scaled_mm import scaled_mm

ROWS = (1, 16, 256, 4096)
KINDS = {
    "fp8": (torch.float8_e4m3fn, False),
    "fp8 per tensor": (torch.float8_e4m3fn, True),
    "int8": (torch.int8, False),
}

# Each is the first contender's speed over the second's, and the least that its geometric mean may be.
RATIOS = [
    ("fp8", "c3x", "torch._scaled_mm", 0.9),
    ("fp8 per tensor", "c3x", "torch._scaled_mm", 0.9),
    ("int8", "c3x", "torch._int_mm, then scaling", 1.0),
    ("int8", "c3x", "torch._int_mm alone", None),
    ("fp8", "c3x cu128", "torch._scaled_mm", 0.9),
    ("int8", "c2x cu118", "c3x", None),
    ("int8", "c2x sm_90a", "c2x sm_90", None),
    ("fp8", "c2x sm_90a", "c2x sm_90", None),
    ("int8", "c2x sm_90 again", "c2x sm_90", None),
]

# Microseconds, by kind, m, layer and contender.
Results = dict[str, dict[int, list[dict[str, float]]]]


def torch_contenders(x: Inputs) -> dict[str, Contender]:
    if x.a.dtype != torch.int8:
        return {
            name: lambda b, fast=fast: torch._scaled_mm(
                x.a, b, x.scale_a, x.scale_b, out_dtype=torch.bfloat16, use_fast_accum=fast
            )
            for name, fast in (("torch._scaled_mm", True), ("slow sums", False))
        }
    # torch._int_mm refuses 16 rows or fewer. The padding is not timed.
    m = len(x.a)
    a = torch.nn.functional.pad(x.a, (0, 0, 0, 32 - m)) if m <= 16 else x.a
    return {
        "torch._int_mm, then scaling": lambda b: (torch._int_mm(a, b)[:m] * x.scale_a * x.scale_b).bfloat16(),
        "torch._int_mm alone": lambda b: torch._int_mm(a, b),
    }


def measure(kind: str, x: Inputs, libraries: dict[str, Path]) -> dict[str, float]:
    wanted = {name for each, *names, _ in RATIOS if each == kind for name in names}
    ours = {name: from_library(path, x) for name, path in libraries.items() if name in wanted}
    ours["c3x"] = lambda b: scaled_mm(x.a, b, x.scale_a, x.scale_b)
    theirs = torch_contenders(x)
    expected = next(iter(theirs.values()))(x.weights[0])
    for name, contender in ours.items():
        if not (error := relative_error(contender(x.weights[0]), expected)) < 0.01:
            sys.exit(f"error: {name} differs from PyTorch by {error:.2g} on {kind} {tuple(expected.shape)}")
    times = microseconds(ours | theirs, x)
    if "slow sums" in times:  # PyTorch gets the better of its two ways to accumulate
        times["torch._scaled_mm"] = min(times["torch._scaled_mm"], times.pop("slow sums"))
    return times


def report(results: Results) -> bool:
    """Prints the table, and says whether every target was met."""
    print("| Inputs | Speed of | over |", *(f"M = {m} |" for m in ROWS), "All | Worst |")
    print("|---" * (len(ROWS) + 5) + "|")
    met = True
    for kind, first, second, target in RATIOS:
        if not {first, second} <= results[kind][ROWS[0]][0].keys():
            continue
        by_rows = [[times[second] / times[first] for times in results[kind][m]] for m in ROWS]
        every = [ratio for ratios in by_rows for ratio in ratios]
        cells = [*map(statistics.geometric_mean, [*by_rows, every]), min(every)]
        print(f"| {kind} | {first} | {second} |", *(f"{cell:.2f} |" for cell in cells))
        met &= target is None or statistics.geometric_mean(every) >= target
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cu118", type=Path, metavar="LIBRARY", help="libscaled_mm.so of the cu118 variant")
    parser.add_argument("--cu128", type=Path, metavar="LIBRARY", help="and of cu128")
    parser.add_argument("--sm90", type=Path, metavar="LIBRARY", help="one without c3x, with c2x for 9.0")
    parser.add_argument("--sm90a", type=Path, metavar="LIBRARY", help="the same, with c2x for 9.0a")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every time, in microseconds")
    args = parser.parse_args()
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        parser.error("c3x runs only on a Hopper GPU, and PyTorch sees none")
    paths = {
        "c2x cu118": args.cu118,
        "c3x cu128": args.cu128,
        "c2x sm_90": args.sm90,
        "c2x sm_90a": args.sm90a,
        "c2x sm_90 again": args.sm90,
    }
    libraries = {name: path for name, path in paths.items() if path}

    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    results: Results = {
        kind: {m: [measure(kind, make_inputs(m, n, k, *how), libraries) for n, k in LAYERS] for m in ROWS}
        for kind, how in KINDS.items()
    }
    if args.json:
        args.json.write_text(json.dumps({"layers": LAYERS, "microseconds": results}, indent=1))
    return 0 if report(results) else 1


if __name__ == "__main__":
    sys.exit(main())
