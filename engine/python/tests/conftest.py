import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import wavelift

HERE = Path(__file__).parent


@pytest.fixture
def python(tmp_path):
    """Runs a program in a new interpreter, with a cache of its own and the test kernels on its path."""

    def run(program, *, before=(), **variables):
        script = tmp_path / "program.py"
        script.write_text(textwrap.dedent(program))
        path = os.pathsep.join([str(HERE), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        usual = {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(tmp_path / "cache"), "TRITON_DEFAULT_FP_FUSION": "1"}
        ran = subprocess.run(
            [sys.executable, *before, script],
            env=os.environ | usual | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert ran.returncode == 0, ran.stderr
        return ran

    return run


@pytest.fixture
def faulty(tmp_path):
    """A `wavelift` command that runs a shell command in the place of `opt`, in which $REAL is the true one."""

    def make(command):
        script = tmp_path / "faulty"
        script.write_text(
            f'#!/bin/sh\nREAL="{wavelift.executable()}"\n[ "$2" = opt ] || exec "$REAL" "$@"\n{command}\n'
        )
        script.chmod(0o755)
        return str(script)

    return make
