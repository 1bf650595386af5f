"""Importing this module has wavelift schedule and allocate every AMD kernel that Triton compiles from then on.

Triton builds each kernel too, and its build is kept where ours is worse or fails. The environment sets the rest:

WAVELIFT_DISABLE=1   leave Triton alone
WAVELIFT_TRITON=1    import this module in every Python process, and so in workers
WAVELIFT_LOG=1       print each kernel's registers, spills and waves beside Triton's
WAVELIFT_STATS=FILE  keep a record of each kernel, for `wavelift diff`
WAVELIFT_OPTIONS=... the scheduler's options, as for `wavelift compile`; --no-allocate leaves the registers to LLVM
"""

from ._install import install
from ._report import Comparison, Figures, WaveliftWarning, comparison
from ._switch import disabled, is_enabled

__all__ = ["Comparison", "Figures", "WaveliftWarning", "comparison", "disabled", "is_enabled"]

install()
