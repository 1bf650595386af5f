"""wavelift lowers the register pressure of AMD GPU kernels. `import wavelift.triton` puts it into Triton."""

import os
import sysconfig
from pathlib import Path

__all__ = ["executable"]


def executable() -> Path:
    """The `wavelift` command that was installed with this package, or the one that WAVELIFT_BINARY names.

    The PATH is not searched, since it may hold another release.
    """
    if named := os.environ.get("WAVELIFT_BINARY"):
        return Path(named).absolute()
    packages = Path(__file__).absolute().parents[1]
    # pip's layouts: --target; an environment, --user or --prefix; and --editable.
    folders = [packages / "bin", packages.parent.parent.parent / "bin", Path(sysconfig.get_path("scripts"))]
    for folder in folders:
        if (folder / "wavelift").is_file():
            return folder / "wavelift"
    raise FileNotFoundError(f"the wavelift command is in none of {', '.join(map(str, folders))}")
