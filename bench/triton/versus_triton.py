"""Compiles the test kernels with Triton alone and through wavelift, and compares the code and the time."""

from __future__ import annotations

import argparse
import math
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import wavelift.triton
from wavelift.triton import Comparison, Figures, _pool

sys.path.insert(0, str(Path(__file__).parents[2] / "engine/python/tests"))
from kernels import GPUS, KERNELS

Case = tuple[str, str]


@dataclass
class Run:
    """All cases in one way, from an empty cache."""

    comparisons: dict[Case, Comparison | None]
    seconds: float
    cpu_seconds: float


def run(cases: list[Case], is_plain: bool, keep: Path | None) -> Run:
    comparisons = {}
    with tempfile.TemporaryDirectory() as cache, wavelift.triton.disabled() if is_plain else nullcontext():
        os.environ["TRITON_CACHE_DIR"] = cache
        start, cpu_start = time.perf_counter(), sum(os.times()[:4])
        for name, gpu in cases:
            kernel = KERNELS[name].compile(gpu)
            assert kernel.asm["hsaco"].startswith(b"\x7fELF")
            comparisons[name, gpu] = wavelift.triton.comparison(kernel)
            if keep is not None:
                folder = keep / ("triton" if is_plain else "wavelift")
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{name}.{gpu}.s").write_text(kernel.asm["amdgcn"])
                (folder / f"{name}.{gpu}.json").write_text(f'{{"shared": {kernel.metadata.shared}}}')
        # A worker's time counts only once it has ended.
        _pool.end_idle()
        return Run(comparisons, time.perf_counter() - start, sum(os.times()[:4]) - cpu_start)


def summarise(comparisons: list[Comparison]) -> None:
    pairs: list[tuple[Figures, Figures]] = []
    for each in comparisons:
        assert each.triton is not None, each.reason
        pairs.append((each.triton, each.wavelift if each.kept == "wavelift" and each.wavelift else each.triton))
    for label, field in [("VGPR spills", "vgpr_spills"), ("SGPR spills", "sgpr_spills")]:
        old, new = (sum(getattr(pair[side], field) for pair in pairs) for side in (0, 1))
        print(f"{label}: {old} -> {new} (x{new / max(old, 1):.2f})")
    gain = math.exp(sum(math.log(new.waves / old.waves) for old, new in pairs) / len(pairs))
    up, down = sum(new.waves > old.waves for old, new in pairs), sum(new.waves < old.waves for old, new in pairs)
    print(f"waves: x{gain:.3f}, {up} up and {down} down")
    reasons = Counter(kind(each.reason or "") for each in comparisons if each.kept == "triton")
    print(f"Triton's build was kept for {reasons.total()} of {len(comparisons)}: {dict(reasons)}")
    reasons = Counter(kind(each.allocator_reason) for each in comparisons if each.allocator_reason)
    print(f"LLVM allocated wavelift's schedule for {reasons.total()}: {dict(reasons)}")


def kind(reason: str) -> str:
    kinds = {"VGPRs, not": "VGPR spills", "SGPRs, not": "SGPR spills", "waves, not": "waves", "slower": "estimate"}
    return next((name for mark, name in kinds.items() if mark in reason), reason)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(KERNELS), help="their names [default: all]")
    parser.add_argument("--gpus", type=lambda text: text.split(","), default=GPUS, help="separated by commas")
    parser.add_argument("--gpus-each", type=int, metavar="N", help="give each kernel only so many GPUs, in turn")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to keep both kinds of assembly")
    parser.add_argument("--no-timing", action="store_true", help="do not also compile with Triton alone")
    arguments = parser.parse_args()
    gpus, count = arguments.gpus, arguments.gpus_each or len(arguments.gpus)
    cases = [
        (name, gpus[(index + turn * len(gpus) // count) % len(gpus)])
        for index, name in enumerate(arguments.kernels)
        for turn in range(count)
    ]
    # Neither side pays for Triton's first import of its back end.
    run([("add", gpus[0])], is_plain=True, keep=None)
    ours = run(cases, is_plain=False, keep=arguments.keep)
    for (name, gpu), comparison in ours.comparisons.items():
        print(f"{name} ({gpu}): {comparison}")
    summarise([each for each in ours.comparisons.values() if each is not None])
    if not arguments.no_timing:
        plain = run(cases, is_plain=True, keep=arguments.keep)
        print(f"time: x{ours.seconds / plain.seconds:.2f} of {plain.seconds:.0f} s", end="; ")
        print(f"CPU time: x{ours.cpu_seconds / plain.cpu_seconds:.2f}")


if __name__ == "__main__":
    main()
