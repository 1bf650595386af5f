"""Matrix products, dense, quantised and routed to experts."""

import triton
import triton.language as tl


@triton.jit
def product(A, B, rows, columns, first, end, a_stride, b_stride, BK: tl.constexpr, SUM: tl.constexpr):
    depth = first + tl.arange(0, BK)
    a = A + rows[:, None] * a_stride + depth[None, :]
    b = B + depth[:, None] * b_stride + columns[None, :]
    total = tl.zeros([rows.shape[0], columns.shape[0]], SUM)
    for _ in range(first, end, BK):
        total = tl.dot(tl.load(a), tl.load(b), total, out_dtype=SUM)
        a += BK
        b += BK * b_stride
    return total


@triton.jit
def place(index, m, n, BM: tl.constexpr, BN: tl.constexpr):
    """Tiles are visited in bands of eight rows, which share their columns in the cache."""
    band = 8 * tl.cdiv(n, BN)
    height = tl.minimum(tl.cdiv(m, BM) - index // band * 8, 8)
    row = index // band * 8 + index % height
    return row * BM + tl.arange(0, BM), index % band // height * BN + tl.arange(0, BN)


@triton.jit
def dense(
    A, B, C, Bias, m, n, k, a_stride, b_stride,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    GELU: tl.constexpr = False, SUM: tl.constexpr = tl.float32,
):  # fmt: skip
    rows, columns = place(tl.program_id(0), m, n, BM, BN)
    c = product(A, B, rows % m, columns % n, 0, k, a_stride, b_stride, BK, SUM)
    if GELU:
        c += tl.load(Bias + columns, mask=columns < n)[None, :]
        c *= tl.sigmoid(1.5957691 * (c + 0.044715 * c * c * c))
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(C + rows[:, None] * n + columns[None, :], c, mask=inside)


@triton.jit
def persistent(A, B, C, m, n, k, a_stride, b_stride, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    for index in range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), tl.num_programs(0)):
        rows, columns = place(index, m, n, BM, BN)
        c = product(A, B, rows % m, columns % n, 0, k, a_stride, b_stride, BK, tl.float32)
        inside = (rows[:, None] < m) & (columns[None, :] < n)
        tl.store(C + rows[:, None] * n + columns[None, :], c, mask=inside)


@triton.jit
def split_depth(A, B, C, m, n, k, a_stride, b_stride, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = place(tl.program_id(0), m, n, BM, BN)
    first = tl.program_id(1) * k
    c = product(A, B, rows, columns, first, first + k, a_stride, b_stride, BK, tl.float32)
    tl.atomic_add(C + rows[:, None] * n + columns[None, :], c)


@triton.jit
def four_bit(A, Packed, Scales, C, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Eight weights to a word, with a scale for each column of a block."""
    rows, columns = place(tl.program_id(0), m, n, BM, BN)
    c = tl.zeros([BM, BN], tl.float32)
    for block in range(k // BK):
        depth = block * BK + tl.arange(0, BK)
        words = tl.load(Packed + depth[:, None] // 8 * n + columns[None, :])
        weights = ((words >> (depth[:, None] % 8 * 4) & 15) - 8).to(tl.float16)
        weights *= tl.load(Scales + block * n + columns)[None, :]
        c = tl.dot(tl.load(A + rows[:, None] * k + depth[None, :]), weights, c)
    tl.store(C + rows[:, None] * n + columns[None, :], c)


@triton.jit
def block_scaled(A, B, AScales, BScales, C, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = place(tl.program_id(0), m, n, BM, BN)
    c = tl.zeros([BM, BN], tl.float32)
    for block in range(k // BK):
        depth = block * BK + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * k + depth[None, :])
        b = tl.load(B + columns[None, :] * k + depth[:, None])
        a_scales = tl.load(AScales + block * m + rows)
        c += tl.dot(a, b) * a_scales[:, None] * tl.load(BScales + block * n + columns)[None, :]
    tl.store(C + rows[:, None] * n + columns[None, :], c)


@triton.jit
def experts(
    A, B, C, Tokens, Experts, Gates, m, n, k,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GATED: tl.constexpr = False,
):  # fmt: skip
    """Each block of sorted tokens goes through one expert, which may be a SwiGLU."""
    tokens = tl.load(Tokens + tl.program_id(0) * BM + tl.arange(0, BM))
    real = tokens < m
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    weights = B + tl.load(Experts + tl.program_id(0)).to(tl.int64) * n * k * (2 if GATED else 1)
    up = tl.zeros([BM, BN], tl.float32)
    gate = tl.zeros([BM, BN], tl.float32)
    for first in range(0, k, BK):
        depth = first + tl.arange(0, BK)
        a = tl.load(A + tokens[:, None] // 2 * k + depth[None, :], mask=real[:, None], other=0.0)
        b = weights + columns[None, :] * k + depth[:, None]
        up = tl.dot(a, tl.load(b), up)
        if GATED:
            gate = tl.dot(a, tl.load(b + n * k), gate)
    if GATED:
        up *= gate * tl.sigmoid(gate)
    up *= tl.load(Gates + tokens, mask=real, other=0.0)[:, None]
    tl.store(C + tokens[:, None] * n + columns[None, :], up, mask=real[:, None])


@triton.jit
def route(Logits, Chosen, Gates, Counts, m, BM: tl.constexpr, EXPERTS: tl.constexpr, TOP: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    ids = tl.arange(0, EXPERTS)[None, :]
    logits = tl.load(Logits + rows[:, None] * EXPERTS + ids, mask=rows[:, None] < m, other=0.0).to(tl.float32)
    chances = tl.exp(logits - tl.max(logits, 1)[:, None])
    chances /= tl.sum(chances, 1)[:, None]
    for rank in tl.static_range(TOP):
        gate, best = tl.max(chances, 1, return_indices=True)
        tl.store(Chosen + rows * TOP + rank, best, mask=rows < m)
        tl.store(Gates + rows * TOP + rank, gate, mask=rows < m)
        tl.atomic_add(Counts + best, 1, mask=rows < m)
        chances = tl.where(ids == best[:, None], -1.0, chances)
