"""Attention that never stores its matrix of scores. Tensors are [batch * heads, positions, D]."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def tile(base, rows, stride, D: tl.constexpr):
    return base + rows[:, None] * stride + tl.arange(0, D)[None, :]


@triton.jit
def absorb(scores, values, peak, total, out):
    """One step of the running softmax."""
    new_peak = tl.maximum(peak, tl.max(scores, 1))
    weights = tl.exp2(scores - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    out = tl.dot(weights.to(values.dtype), values, out * decay[:, None])
    return new_peak, total * decay + tl.sum(weights, 1), out


@triton.jit
def forward(
    Q, K, V, Out, Lse, scale, length, stride, head_stride,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr,
    CAUSAL: tl.constexpr = False, WINDOW: tl.constexpr = 0, ALIBI: tl.constexpr = False,
    DROPOUT: tl.constexpr = 0.0,
):  # fmt: skip
    head = tl.program_id(1)
    start = head * head_stride
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    q = tl.load(tile(Q + start, rows, stride, D), mask=rows[:, None] < length, other=0.0)
    peak = tl.full([BM], -1e30, tl.float32)
    total = tl.zeros([BM], tl.float32)
    out = tl.zeros([BM, D], tl.float32)
    end = length
    if CAUSAL:
        end = (tl.program_id(0) + 1) * BM
    for first in range(0, end, BN):
        columns = first + tl.arange(0, BN)
        k = tl.load(tile(K + start, columns, stride, D), mask=columns[:, None] < length, other=0.0)
        v = tl.load(tile(V + start, columns, stride, D), mask=columns[:, None] < length, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * (scale * LOG2_E)
        distance = rows[:, None] - columns[None, :]
        if ALIBI:
            scores -= tl.exp2(-(head % 8 + 1.0)) * tl.abs(distance)
        if CAUSAL:
            scores = tl.where(distance >= 0, scores, -1e30)
        if WINDOW > 0:
            scores = tl.where(distance < WINDOW, scores, -1e30)
        if DROPOUT > 0:
            chance = tl.rand(head, rows[:, None] * length + columns[None, :])
            scores = tl.where(chance > DROPOUT, scores, -1e30)
        peak, total, out = absorb(scores, v, peak, total, out)
    tl.store(Lse + head * length + rows, peak + tl.log2(total), mask=rows < length)
    tl.store(tile(Out + start, rows, stride, D), out / total[:, None], mask=rows[:, None] < length)


@triton.jit
def backward_keys(
    Q, K, V, DOut, DQ, DK, DV, Lse, Delta, scale, length, stride, head_stride,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, WITH_QUERIES: tl.constexpr = False,
):  # fmt: skip
    """The gradients of a block of keys and values, and on request its share of the queries'."""
    head = tl.program_id(1)
    start = head * head_stride
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    k = tl.load(tile(K + start, columns, stride, D))
    v = tl.load(tile(V + start, columns, stride, D))
    dk = tl.zeros([BN, D], tl.float32)
    dv = tl.zeros([BN, D], tl.float32)
    for first in range(tl.program_id(0) * BN, length, BM):
        rows = first + tl.arange(0, BM)
        q = tl.load(tile(Q + start, rows, stride, D))
        dout = tl.load(tile(DOut + start, rows, stride, D))
        lse = tl.load(Lse + head * length + rows)
        delta = tl.load(Delta + head * length + rows)
        weights = tl.exp2(tl.dot(k, tl.trans(q)) * (scale * LOG2_E) - lse[None, :])
        weights = tl.where(rows[None, :] >= columns[:, None], weights, 0.0)
        dv = tl.dot(weights.to(q.dtype), dout, dv)
        dscores = (weights * (tl.dot(v, tl.trans(dout)) - delta[None, :])).to(q.dtype)
        dk = tl.dot(dscores, q, dk)
        if WITH_QUERIES:
            share = tl.dot(tl.trans(dscores), k) * scale
            tl.atomic_add(tile(DQ + start, rows, stride, D), share, sem="relaxed")
    tl.store(tile(DK + start, columns, stride, D), dk * scale)
    tl.store(tile(DV + start, columns, stride, D), dv)


@triton.jit
def backward_queries(
    Q, K, V, DOut, DQ, Lse, Delta, scale, length, stride, head_stride,
    BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    head = tl.program_id(1)
    start = head * head_stride
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    q = tl.load(tile(Q + start, rows, stride, D))
    dout = tl.load(tile(DOut + start, rows, stride, D))
    lse = tl.load(Lse + head * length + rows)
    delta = tl.load(Delta + head * length + rows)
    dq = tl.zeros([BM, D], tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * BM, BN):
        columns = first + tl.arange(0, BN)
        k = tl.load(tile(K + start, columns, stride, D))
        v = tl.load(tile(V + start, columns, stride, D))
        weights = tl.exp2(tl.dot(q, tl.trans(k)) * (scale * LOG2_E) - lse[:, None])
        weights = tl.where(rows[:, None] >= columns[None, :], weights, 0.0)
        dscores = weights * (tl.dot(dout, tl.trans(v)) - delta[:, None])
        dq = tl.dot(dscores.to(k.dtype), k, dq)
    tl.store(tile(DQ + start, rows, stride, D), dq * scale)


@triton.jit
def paged_decode(
    Q, K, V, Out, Pages, Lengths, scale, page_count, stride,
    HEADS: tl.constexpr, PAGE: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """One new token of each sequence, for a group of heads that share a paged cache."""
    sequence = tl.program_id(0)
    heads = sequence * HEADS + tl.arange(0, HEADS)
    q = tl.load(tile(Q, heads, stride, D))
    length = tl.load(Lengths + sequence)
    peak = tl.full([HEADS], -1e30, tl.float32)
    total = tl.zeros([HEADS], tl.float32)
    out = tl.zeros([HEADS, D], tl.float32)
    for index in range(tl.cdiv(length, PAGE)):
        slots = tl.load(Pages + sequence * page_count + index).to(tl.int64) * PAGE + tl.arange(0, PAGE)
        scores = tl.dot(q, tl.trans(tl.load(tile(K, slots, stride, D)))) * (scale * LOG2_E)
        scores = tl.where(index * PAGE + tl.arange(0, PAGE)[None, :] < length, scores, -1e30)
        peak, total, out = absorb(scores, tl.load(tile(V, slots, stride, D)), peak, total, out)
    tl.store(tile(Out, heads, stride, D), out / total[:, None])
