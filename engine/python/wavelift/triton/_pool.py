"""The worker processes, one for each thread that is compiling.

Our build needs options that are global in LLVM, and LLVM ends the process on MIR that it cannot read. So the user's
process never runs it. Workers are started afresh, since forking a process with threads or a GPU runtime is unsafe.
"""

from __future__ import annotations

import atexit
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ._job import IDLE_SECONDS, Failure, Files, Job, first_error

#: Guards the lists of workers, and holds off forks while a child is started. A fork would inherit the child's ends
#: of its pipes, and keep them open.
FORK_LOCK = threading.RLock()

PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from wavelift.triton._worker import serve; serve()"

#: Triton's switches for dumps. They are about its own build.
SILENCED = ("TRITON_DUMP_MIR", "AMDGCN_ENABLE_DUMP", "LLVM_IR_ENABLE_DUMP", "LLVM_ENABLE_TIMING")
#: No kernel comes to a worker while these are set, and it must not remember them.
FORGOTTEN = ("DISABLE_LLVM_OPT", "TRITON_ENABLE_ASAN", "TRITON_SWAP_MIR", "TRITON_AMD_CODEGEN_PATH")


class Worker:
    def __init__(self) -> None:
        if not sys.executable or getattr(sys, "frozen", False):
            raise RuntimeError("this program has no Python interpreter to start")
        environment = {name: value for name, value in os.environ.items() if name not in SILENCED + FORGOTTEN}
        self.output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        # A default timeout would have made it non-blocking.
        theirs.setblocking(True)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", PROGRAM, *map(os.path.abspath, sys.path)],
                stdin=theirs.fileno(),
                stdout=self.output,
                stderr=self.output,
                env=environment | {"WAVELIFT_DISABLE": "1"},
                start_new_session=True,
            )
        self.idle_since = time.monotonic()
        self.is_reusable = True
        ALL.add(self)

    def is_fresh(self) -> bool:
        """Whether it will still be there when a job arrives."""
        return time.monotonic() - self.idle_since < IDLE_SECONDS / 2 and self.process.poll() is None

    def begin(self, job: Job, files: Files) -> None:
        self.is_reusable = False
        files.job.write_bytes(pickle.dumps(job))
        # If it has died, `wait` will find out why.
        with suppress(ConnectionError):
            self.socket.sendall(f"{json.dumps(str(files.folder))}\n".encode(), socket.MSG_NOSIGNAL)

    def wait(self, seconds: float) -> None:
        """Returns if the job's files are complete."""
        self.socket.settimeout(seconds)
        try:
            with self.socket.makefile("rb") as replies:
                line = replies.readline()
        except TimeoutError:
            raise Failure("waiting", f"the worker has not finished after {seconds:.0f} s", is_passing=True) from None
        except ConnectionError:
            line = b""
        status = None if line else self.process.wait(seconds)
        self.output.seek(0)
        output = self.output.read().decode(errors="replace")
        self.output.truncate(0)
        if status is not None:
            ending = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
            cause = first_error(output) or output.strip().rpartition("\n")[2]
            is_killed = -status in (signal.SIGKILL, signal.SIGTERM)
            raise Failure("running LLVM", f"the worker {ending}: {cause}".removesuffix(": "), is_killed)
        reply = json.loads(line)
        self.is_reusable, self.idle_since = reply["is_reusable"], time.monotonic()
        if reply["failure"]:
            raise Failure(*reply["failure"])
        # Before Triton 3.9, the assembler leaves out what it cannot read, and goes on.
        if error := first_error(output):
            raise Failure("assembling", error)

    def end(self) -> None:
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.release()

    def release(self) -> None:
        with FORK_LOCK:
            ALL.discard(self)
            self.socket.close()
            self.output.close()


ALL: set[Worker] = set()
IDLE: list[Worker] = []


def prepare() -> None:
    """Sees to it that a worker is idle."""
    with FORK_LOCK:
        for stale in [worker for worker in IDLE if not worker.is_fresh()]:
            IDLE.remove(stale)
            stale.end()
        if not IDLE:
            IDLE.append(Worker())


@contextmanager
def borrow() -> Iterator[Worker]:
    with FORK_LOCK:
        prepare()
        worker = IDLE.pop()
    try:
        yield worker
    finally:
        if worker.is_reusable:
            with FORK_LOCK:
                IDLE.append(worker)
        else:
            worker.end()


@atexit.register
def end_idle() -> None:
    with FORK_LOCK:
        while IDLE:
            IDLE.pop().end()


def disown_all() -> None:
    """After a fork, the workers are still the parent's."""
    IDLE.clear()
    for worker in list(ALL):
        worker.process.returncode = 0
        worker.release()
    FORK_LOCK.release()


os.register_at_fork(before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=disown_all)
