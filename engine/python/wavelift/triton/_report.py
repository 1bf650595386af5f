"""What became of a kernel, and telling the user."""

from __future__ import annotations

import contextlib
import sys
import warnings
from dataclasses import dataclass
from typing import Any, Literal

#: The key of a kernel's `Comparison` in Triton's metadata.
METADATA_KEY = "wavelift_comparison"


class WaveliftWarning(RuntimeWarning):
    """Something failed, so Triton's own build or LLVM's allocator is used."""


@dataclass(frozen=True)
class Figures:
    """What a build of a kernel needs."""

    #: With the AGPRs.
    vgprs: int | None
    sgprs: int | None
    vgpr_spills: int
    sgpr_spills: int
    #: For each SIMD, capped by the LDS that is allocated at launch.
    waves: int
    #: The static estimate of what a wave costs its SIMD. It ranks builds, and predicts no run time.
    estimated_cycles: float


@dataclass(frozen=True)
class Comparison:
    """The two builds of a kernel."""

    kept: Literal["wavelift", "triton"]
    #: Why Triton's was kept.
    reason: str | None
    triton: Figures | None = None
    #: `None` if there is no such build.
    wavelift: Figures | None = None
    #: Who allocated the vector registers of the build that was kept.
    allocator: Literal["wavelift", "llvm"] = "llvm"
    #: Why it was LLVM, if the build is wavelift's.
    allocator_reason: str | None = None

    def __str__(self) -> str:
        rows = {
            "VGPRs": "vgprs",
            "SGPRs": "sgprs",
            "VGPR spills": "vgpr_spills",
            "SGPR spills": "sgpr_spills",
            "waves": "waves",
        }
        builds = [build for build in (self.triton, self.wavelift) if build is not None]
        figures = ", ".join(
            f"{label} {' -> '.join(str(getattr(build, name)) for build in builds)}" for label, name in rows.items()
        )
        verdict = "kept wavelift's" if self.kept == "wavelift" else f"kept Triton's: {self.reason}"
        verdict += f", with LLVM's allocator: {self.allocator_reason}" if self.allocator_reason else ""
        return f"{figures}; {verdict}" if builds else verdict


def comparison(kernel: Any) -> Comparison | None:
    """How the builds of a `CompiledKernel` compare, or `None` if wavelift was off for it."""
    return stored_in(kernel.metadata)


def stored_in(metadata: Any) -> Comparison | None:
    stored = getattr(metadata, METADATA_KEY, None)
    if stored is None:
        return None
    builds = {name: stored[name] and Figures(**stored[name]) for name in ("triton", "wavelift")}
    return Comparison(**(stored | builds))


def tell(line: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"{line}\n")


FIRST_WARNINGS: dict[str, object] = {}


def warn(step: str, text: str) -> None:
    """Warns of the first failure in each step. An autotuner would otherwise repeat it hundreds of times."""
    this = object()
    if FIRST_WARNINGS.setdefault(step, this) is this:
        try:
            warnings.warn(text, WaveliftWarning, stacklevel=2)
        except WaveliftWarning:
            # Under `-W error`, the kernel must still compile.
            tell(f"WaveliftWarning: {text}")
