"""Putting our back end in the place of Triton's, as soon as Triton is imported.

Importing Triton here would be slow for the processes that never use it, and too early for a program that sets
Triton's environment variables first.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._report import warn
from ._switch import flag

RELEASES = ("3.7", "3.8", "3.9")


def install() -> None:
    if flag("WAVELIFT_DISABLE"):
        return
    if "triton" in sys.modules:
        replace_backend()
    else:
        sys.meta_path.insert(0, Watcher())


def replace_backend() -> None:
    try:
        version = sys.modules["triton"].__version__
        if ".".join(version.split(".")[:2]) not in RELEASES:
            warn("start", f"wavelift is off: it knows Triton {', '.join(RELEASES)}, and this is {version}")
            return
        from triton.backends import backends

        if "amd" in backends:
            from ._backend import Backend, identity

            identity()
            backends["amd"] = dataclasses.replace(backends["amd"], compiler=Backend)
    except Exception as error:
        warn("start", f"wavelift is off: {error}")


class Watcher:
    """Has the usual finders find Triton, and wraps its loader."""

    def __init__(self) -> None:
        self.is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "triton" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            loader: Any = Loader(spec.loader)
            spec.loader = loader
        return spec


class Loader:
    def __init__(self, inner: Any) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.inner
        self.inner.exec_module(module)
        replace_backend()
