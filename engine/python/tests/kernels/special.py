"""Kernels with what a hand-off could lose: inline assembly, fences, calls and traps."""

import triton
import triton.language as tl


@triton.jit
def add(X, Y, Z, n, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(Z + at, tl.load(X + at, mask=at < n) + tl.load(Y + at, mask=at < n), mask=at < n)


@triton.jit
def clamp_in_assembly(X, Y, low, high, n, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    x = tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)
    x = tl.inline_asm_elementwise("v_max_f32 $0, $1, $2", "=v,v,v", [x, low], tl.float32, True, 1)
    x = tl.inline_asm_elementwise("v_min_f32 $0, $1, $2", "=v,v,v", [x, high], tl.float32, False, 1)
    tl.store(Y + at, x / tl.max(tl.abs(x)), mask=at < n)


@triton.jit
def locked_sum(X, Total, Counts, n, N: tl.constexpr):
    """Atomics at each of the three scopes."""
    columns = tl.arange(0, N)
    x = tl.load(X + tl.program_id(0) * n + columns, mask=columns < n, other=0.0)
    while tl.atomic_cas(Counts, 0, 1, sem="acquire", scope="gpu") == 1:
        pass
    tl.store(Total + columns, tl.load(Total + columns, mask=columns < n) + x, mask=columns < n)
    tl.atomic_add(Counts + 1, 1, sem="acq_rel", scope="cta")
    tl.debug_barrier()
    tl.atomic_xchg(Counts, 0, sem="release", scope="gpu")
    tl.atomic_max(Counts + 2, tl.program_id(0), sem="release", scope="sys")


@triton.jit
def checked_gather(X, Tokens, Y, n, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tokens = tl.load(Tokens + at)
    tl.device_assert(tokens < n, "a token is out of range")
    x = tl.load(X + tokens)
    tl.device_print("gathered", x)
    tl.store(Y + at, x)


@triton.jit(noinline=True)
def record(Total, value):
    tl.atomic_add(Total, tl.sqrt(value))


@triton.jit
def calling(X, Y, Total, n, N: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, N)
    x = tl.load(X + at).to(tl.float32)
    record(Total, tl.sum(x * x))
    tl.store(Y + at, tl.sin(x))
