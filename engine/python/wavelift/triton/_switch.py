"""Switching wavelift off."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

IS_SUSPENDED = ContextVar("wavelift.triton.disabled", default=False)


def flag(name: str) -> bool:
    """Whether an environment variable is set to anything but a word for no."""
    return os.environ.get(name, "").lower() not in ("", "0", "false", "no", "off")


def is_enabled() -> bool:
    """Whether neither WAVELIFT_DISABLE nor `disabled` holds for this thread."""
    return not IS_SUSPENDED.get() and not flag("WAVELIFT_DISABLE")


@contextmanager
def disabled() -> Iterator[None]:
    """Has this thread compile and launch Triton's own builds. Both kinds stay cached, so they can be timed in turn."""
    keep_launches_apart()
    token = IS_SUSPENDED.set(True)
    try:
        yield
    finally:
        IS_SUSPENDED.reset(token)


def keep_launches_apart() -> None:
    """Triton calls its hook at every launch, so ours is set only for programs that switch."""
    if importlib.util.find_spec("triton") is None:
        return
    importlib.import_module("triton")
    if "wavelift.triton._backend" in sys.modules:
        runtime = sys.modules["triton"].knobs.runtime
        if not isinstance(runtime.add_stages_inspection_hook, LaunchKey):
            runtime.add_stages_inspection_hook = LaunchKey(runtime.add_stages_inspection_hook)


class LaunchKey:
    """A hook that adds the switch to the key under which a `@triton.jit` function keeps its kernels in memory."""

    def __init__(self, earlier: Any) -> None:
        self.earlier = earlier

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if arguments or keywords:
            return None if self.earlier is None else self.earlier(*arguments, **keywords)
        on_disk, in_memory = ("", "") if self.earlier is None else self.earlier()
        return on_disk, f"{in_memory}-without-wavelift" if IS_SUSPENDED.get() else in_memory
