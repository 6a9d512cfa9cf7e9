# mypy: disable-error-code="no-untyped-def"
"""The Triton kernels. `fused.py` launches them.

Rows come with any strides, in float32 or float64. Parameters come padded with zeros to WIDTH columns, in the type that
the arithmetic is to use. A centre is the sum of two such numbers, so that float32 loses nothing in centring.
"""

import triton
import triton.language as tl

# A smaller responsibility cannot change a float64 sum that any row of its own has entered.
_LOG_NEGLIGIBLE = tl.constexpr(-42.0)


@triton.jit
def _product(a, b):
    # Plain TF32, the default for float32, keeps ten bits. Three such products recover them all.
    return tl.dot(a, b, input_precision="tf32x3" if a.dtype == tl.float32 else "ieee", out_dtype=a.dtype)


@triton.jit
def _read(values, rows, n_rows, row_stride, column_stride, width, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH).to(tl.int64)
    inside = (rows < n_rows)[:, None] & (columns < width)[None, :]
    return tl.load(values + rows[:, None] * row_stride + columns[None, :] * column_stride, mask=inside, other=0.0)


@triton.jit
def _centred(tile, centres, k, WIDTH: tl.constexpr):
    high = centres + k * 2 * WIDTH + tl.arange(0, WIDTH)
    centred = tile.to(centres.dtype.element_ty) - tl.load(high)[None, :]
    if centres.dtype.element_ty == tl.float32:
        centred -= tl.load(high + WIDTH)[None, :]
    return centred


@triton.jit
def _finite_or_zero(peak):
    return tl.where(peak > -float("inf"), peak, 0.0)


@triton.jit
def log_densities(
    values, n_rows, row_stride, column_stride, width,
    centres, whiteners, log_constants, bounds,
    joints, totals,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, KEEP_JOINTS: tl.constexpr,
):  # fmt: skip
    """The E-step for one tile of rows and one mixture: `joints` (K, n) and their log-sum-exp, `totals` (g, n).

    `whiteners` is (K, WIDTH, WIDTH), each transposed. The tile is read once and stays in registers.
    """
    rows, mixture = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.program_id(1).to(tl.int64)
    tile = _read(values, rows, n_rows, row_stride, column_stride, width, WIDTH)
    square = tl.arange(0, WIDTH)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    peak = tl.full([ROWS], -float("inf"), centres.dtype.element_ty)
    total = tl.zeros([ROWS], centres.dtype.element_ty)
    for k in range(tl.load(bounds + mixture), tl.load(bounds + mixture + 1)):
        white = _product(_centred(tile, centres, k, WIDTH), tl.load(whiteners + k * WIDTH * WIDTH + square))
        joint = tl.load(log_constants + k) - 0.5 * tl.sum(white * white, 1)
        if KEEP_JOINTS:
            tl.store(joints + k * n_rows + rows, joint, mask=rows < n_rows)
        higher = tl.maximum(peak, joint)
        total = total * tl.exp(peak - _finite_or_zero(higher)) + tl.exp(joint - _finite_or_zero(higher))
        peak = higher
    # In float64, or the responsibilities of a far row would not sum to one.
    log_total = peak.to(tl.float64) + tl.log(total).to(tl.float64)
    tl.store(totals + mixture * n_rows + rows, log_total, mask=rows < n_rows)


@triton.jit
def moments(
    values, n_rows, row_stride, column_stride, width,
    centres, weights, weight_set_stride, weight_stride, owners, joints, totals,
    counts, firsts, seconds,
    ROWS: tl.constexpr, WIDTH: tl.constexpr, RUN: tl.constexpr, RESPONSIBLE: tl.constexpr,
):  # fmt: skip
    """Weighted sums about one centre, over every s-th run of tiles: (s, K), (s, K, WIDTH) and (s, K, WIDTH, WIDTH).

    Centre k takes row owners[k] of `weights`, times exp(joints[k] - totals[owners[k]]) if RESPONSIBLE. Programs that
    run together share their rows, which therefore come from the cache. Each run is added to float64 totals.
    """
    kind: tl.constexpr = centres.dtype.element_ty
    k, share = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    owner, columns = tl.load(owners + k), tl.arange(0, WIDTH)
    count, first, second = (
        tl.zeros([ROWS], tl.float64),
        tl.zeros([WIDTH], tl.float64),
        tl.zeros([WIDTH, WIDTH], tl.float64),
    )
    for start in range(share * RUN * ROWS, n_rows, tl.num_programs(1) * RUN * ROWS):
        run_first, run_second = tl.zeros([ROWS, WIDTH], kind), tl.zeros([WIDTH, WIDTH], kind)
        for step in range(RUN):
            rows = start + step * ROWS + tl.arange(0, ROWS)
            weight = tl.load(weights + owner * weight_set_stride + rows * weight_stride, mask=rows < n_rows, other=0.0)
            if RESPONSIBLE:
                joint = tl.load(joints + k * n_rows + rows, mask=rows < n_rows, other=0.0)
                log_share = joint - tl.load(totals + owner * n_rows + rows, mask=rows < n_rows, other=0.0)
                weight = tl.where(log_share > _LOG_NEGLIGIBLE, weight * tl.exp(log_share.to(kind)), 0.0)
            count += weight
            # Rows of no weight are not read, and may hold anything.
            tile = _read(values, tl.where(weight > 0, rows, n_rows), n_rows, row_stride, column_stride, width, WIDTH)
            centred = _centred(tile, centres, k, WIDTH)
            weighted = centred * weight.to(kind)[:, None]
            run_first += weighted
            run_second += _product(tl.trans(weighted), centred)
        first += tl.sum(run_first, 0).to(tl.float64)
        second += run_second.to(tl.float64)
    place = share * tl.num_programs(0) + k
    tl.store(counts + place, tl.sum(count, 0))
    tl.store(firsts + place * WIDTH + columns, first)
    tl.store(seconds + place * WIDTH * WIDTH + columns[:, None] * WIDTH + columns[None, :], second)


@triton.jit
def gaussian_sums(
    queries, n_queries, columns, log_weights, n_points, width, sums, QUERIES: tl.constexpr, POINTS: tl.constexpr
):
    """log(sum(weight * exp(-|query - point|**2 / 2))) in float64, for `queries` (d, n) and points `columns` (d, m).

    No distance reaches memory, and differences are taken directly, so nothing cancels.
    """
    rows = tl.program_id(0).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    peak, total = tl.full([QUERIES], -float("inf"), tl.float64), tl.zeros([QUERIES], tl.float64)
    for start in range(0, n_points, POINTS):
        points = start + tl.arange(0, POINTS)
        squares = tl.zeros([POINTS, QUERIES], tl.float64)
        query_cells, point_cells = queries + rows, columns + points
        for _ in range(width):
            query = tl.load(query_cells, mask=rows < n_queries, other=0.0)
            point = tl.load(point_cells, mask=points < n_points, other=0.0)
            observed = query == query
            offsets = tl.where(observed, query, 0.0)[None, :] - point[:, None] * observed.to(tl.float64)[None, :]
            squares += offsets * offsets
            query_cells += n_queries
            point_cells += n_points
        terms = tl.load(log_weights + points, mask=points < n_points, other=-float("inf"))[:, None] - 0.5 * squares
        higher = tl.maximum(peak, tl.max(terms, 0))
        level = _finite_or_zero(higher)
        total = total * tl.exp(peak - level) + tl.sum(tl.exp(terms - level[None, :]), 0)
        peak = higher
    tl.store(sums + rows, peak + tl.log(total), mask=rows < n_queries)
