"""Norms, losses and scans, with a row to each program."""

import triton
import triton.language as tl


@triton.jit
def layer_norm(X, Y, Weight, Bias, Mean, Scale, n, N: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, N)
    inside = columns < n
    x = tl.load(X + row * n + columns, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(x) / n
    x = tl.where(inside, x - mean, 0.0)
    scale = tl.rsqrt(tl.sum(x * x) / n + 1e-5)
    tl.store(Mean + row, mean)
    tl.store(Scale + row, scale)
    y = x * scale * tl.load(Weight + columns, mask=inside) + tl.load(Bias + columns, mask=inside)
    tl.store(Y + row * n + columns, y, mask=inside)


@triton.jit
def layer_norm_backward(X, DY, DX, Weight, Mean, Scale, DWeight, DBias, m, n, N: tl.constexpr):
    columns = tl.arange(0, N)
    inside = columns < n
    weight = tl.load(Weight + columns, mask=inside, other=0.0).to(tl.float32)
    dweight = tl.zeros([N], tl.float32)
    dbias = tl.zeros([N], tl.float32)
    for row in range(tl.program_id(0), m, tl.num_programs(0)):
        scale = tl.load(Scale + row)
        x = (tl.load(X + row * n + columns, mask=inside, other=0.0) - tl.load(Mean + row)) * scale
        dy = tl.load(DY + row * n + columns, mask=inside, other=0.0).to(tl.float32)
        dweight += dy * x
        dbias += dy
        dy *= weight
        tl.store(DX + row * n + columns, (dy - (x * tl.sum(x * dy) + tl.sum(dy)) / n) * scale, mask=inside)
    tl.store(DWeight + tl.program_id(0) * n + columns, dweight, mask=inside)
    tl.store(DBias + tl.program_id(0) * n + columns, dbias, mask=inside)


@triton.jit
def rms_norm(X, Residual, Y, Weight, n, N: tl.constexpr):
    columns = tl.arange(0, N)
    inside, at = columns < n, tl.program_id(0) * n + columns
    x = tl.load(X + at, mask=inside, other=0.0).to(tl.float32) + tl.load(Residual + at, mask=inside, other=0.0)
    tl.store(Residual + at, x, mask=inside)
    y = x * tl.rsqrt(tl.sum(x * x) / n + 1e-6) * tl.load(Weight + columns, mask=inside)
    tl.store(Y + at, y, mask=inside)


@triton.jit
def cross_entropy(Logits, Labels, Loss, n, N: tl.constexpr):
    """Leaves the gradient in the place of the logits."""
    row, columns = tl.program_id(0), tl.arange(0, N)
    logits = tl.load(Logits + row * n + columns, mask=columns < n, other=-1e4).to(tl.float32)
    logits -= tl.max(logits)
    chances = tl.exp(logits)
    total = tl.sum(chances)
    right = columns == tl.load(Labels + row)
    tl.store(Loss + row, tl.log(total) - tl.sum(tl.where(right, logits, 0.0)))
    tl.store(Logits + row * n + columns, chances / total - right.to(tl.float32), mask=columns < n)


@triton.jit
def running_sum(X, Y, n, N: tl.constexpr):
    carry = 0.0
    for first in range(0, n, N):
        columns = first + tl.arange(0, N)
        x = tl.load(X + tl.program_id(0) * n + columns, mask=columns < n, other=0.0).to(tl.float32)
        tl.store(Y + tl.program_id(0) * n + columns, carry + tl.cumsum(x, 0), mask=columns < n)
        carry += tl.sum(x)


@triton.jit
def compose(decay, value, next_decay, next_value):
    return decay * next_decay, value * next_decay + next_value


@triton.jit
def selective_scan(X, Step, Rates, B, C, Y, n, STATE: tl.constexpr, N: tl.constexpr):
    """A state-space layer, one channel to a program."""
    channel, states = tl.program_id(0), tl.arange(0, STATE)[:, None]
    rates = tl.load(Rates + channel * STATE + states)
    carry = tl.zeros([STATE, 1], tl.float32)
    for first in range(0, n, N):
        times = first + tl.arange(0, N)
        step = tl.load(Step + channel * n + times).to(tl.float32)[None, :]
        drive = step * tl.load(X + channel * n + times)[None, :] * tl.load(B + states * n + times[None, :])
        decay, state = tl.associative_scan((tl.exp(step * rates), drive), 1, compose)
        state += decay * carry
        tl.store(Y + channel * n + times, tl.sum(state * tl.load(C + states * n + times[None, :]), 0))
        carry = tl.sum(tl.where(times[None, :] == first + N - 1, state, 0.0), 1, keep_dims=True)


@triton.jit
def linear_attention(Q, K, V, Decay, Out, length, CHUNK: tl.constexpr, D: tl.constexpr):
    """A gated recurrence, scanned a chunk at a time with matrix products."""
    steps = tl.arange(0, CHUNK)
    state = tl.zeros([D, D], tl.float32)
    for first in range(0, length, CHUNK):
        rows = tl.program_id(0) * length + first + steps
        at = rows[:, None] * D + tl.arange(0, D)[None, :]
        q, k, v = tl.load(Q + at), tl.load(K + at), tl.load(V + at)
        logs = tl.load(Decay + rows)
        so_far, whole = tl.cumsum(logs, 0), tl.sum(logs)
        scores = tl.dot(q, tl.trans(k)) * tl.exp(so_far[:, None] - so_far[None, :])
        scores = tl.where(steps[:, None] >= steps[None, :], scores, 0.0)
        out = tl.dot(q, state.to(q.dtype)) * tl.exp(so_far)[:, None]
        tl.store(Out + at, tl.dot(scores.to(v.dtype), v, out))
        faded = (k * tl.exp(whole - so_far)[:, None]).to(k.dtype)
        state = tl.dot(tl.trans(faded), v, state * tl.exp(whole))
