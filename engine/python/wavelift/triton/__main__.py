"""Runs a Python program, and the Python processes that it starts, with wavelift in Triton."""

import os
import pkgutil
import runpy
import sys

USAGE = "usage: python -m wavelift.triton (SCRIPT | -m MODULE) [ARGUMENT ...]"


def main() -> None:
    os.environ["WAVELIFT_TRITON"] = "1"
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(f"{USAGE}\n\n{__doc__}")
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-") and os.path.exists(script):
            sys.argv = [script, *arguments]
            # Python has put the working directory first for `-m`, where a script expects its own folder.
            if not getattr(sys.flags, "safe_path", False) and not sys.flags.isolated:
                is_file = pkgutil.get_importer(script) is None
                sys.path[:1] = [os.path.dirname(os.path.realpath(script))] if is_file else []
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        case arguments:
            is_missing = arguments and not arguments[0].startswith("-")
            print(f"error: there is no script {arguments[0]}" if is_missing else USAGE, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
