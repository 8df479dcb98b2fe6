"""Skip-gram and CBOW with negative sampling, in Triton.

A program takes a tile of neighbouring words and loads each of their rows once, for all windows
that it falls in. The windows become a band in a small matrix product, and share one set of
negatives, weighted so that each pair meets as much noise on average as it does on the CPU.
Products take float16 operands; the table, sums and updates are float32.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as part of the kernel's signature, so only constants have them.

import triton
import triton.language as tl

TILE = 64
"""Words that a program loads. The `window` words at each end are there only as neighbours."""
NEGATIVES = 64
"""Noise words for each tile."""
COLUMNS = 64
"""Columns handled at once. The table's width is a multiple of this."""


@triton.jit
def _logistic(margins, weights):
    """Weighted sigmoid(-margin), and the weighted sum of -log sigmoid(margin)."""
    small = tl.exp(-tl.abs(margins))
    errors = (weights * tl.where(margins > 0, small, 1.0) / (1.0 + small)).to(tl.float16)
    return errors, tl.sum(weights * (tl.log(1.0 + small) + tl.maximum(-margins, 0.0)), axis=1)


@triton.jit
def _add(table, rows, columns, changes, scales, live):
    """Atomic, since other programs and this tile itself may hold the same row."""
    tl.atomic_add(
        table + rows[:, None] + columns, changes * scales[:, None], live[:, None], "relaxed"
    )


@triton.jit(do_not_specialize=["length"])
def train_tiles(
    table,  # float32 (rows, WIDTH)
    damping,  # float32 (rows,): each row's steps are scaled by this
    inputs,  # int32 (length,): each word's input row
    outputs,  # int32 (length,): each word's output row
    sentences,  # int32 (length,): each word's sentence
    reaches,  # int32 (length,): each word's window
    negatives,  # int32 (tiles, NEGATIVES): output rows
    totals,  # float64 (programs, 2): receives the summed loss and the examples
    length,
    first_rate,
    last_rate,
    noise_weight,  # Negatives for each example, over NEGATIVES.
    WINDOW: tl.constexpr,
    WIDTH: tl.constexpr,
    CBOW: tl.constexpr,
    TILE: tl.constexpr,
    NEGATIVES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    place, stride = tl.arange(0, TILE), TILE - 2 * WINDOW
    distances = tl.abs(place[:, None] - place[None, :])
    losses, examples = tl.zeros([TILE], tl.float64), tl.zeros([TILE], tl.float64)

    # Each program reads its own stretch, so that those running together see unrelated text.
    tiles = tl.cdiv(length, stride)
    share = tl.cdiv(tiles, tl.num_programs(0))
    first = tl.program_id(0) * share
    tile = first
    while tile < tl.minimum(first + share, tiles):
        at = tile * stride - WINDOW + place
        present = (at >= 0) & (at < length)
        is_centre = present & (place >= WINDOW) & (place < TILE - WINDOW)
        x_rows = tl.load(inputs + at, present, 0)
        y_rows = tl.load(outputs + at, is_centre, 0)
        n_rows = tl.load(negatives + tile * NEGATIVES + tl.arange(0, NEGATIVES))
        sentence, reach = tl.load(sentences + at, present, -1), tl.load(reaches + at, is_centre, 0)

        # band[i, c]: word i is in the window of word c.
        together = sentence[:, None] == sentence[None, :]
        band = (together & (distances > 0) & (distances <= reach[None, :])).to(tl.float16)
        sizes = tl.sum(band.to(tl.float32), axis=0)
        pairs = band.to(tl.float32)
        if CBOW:
            pairs = ((distances == 0) & (sizes > 0)[None, :]).to(tl.float32)
        differs = (y_rows[:, None] != n_rows[None, :]).to(tl.float16)
        noise = tl.dot(pairs.to(tl.float16), differs) * noise_weight

        rate = first_rate + (last_rate - first_rate) * (tile - first) / share
        x_rate, y_rate = rate * tl.load(damping + x_rows), rate * tl.load(damping + y_rows)
        n_rate = rate * tl.load(damping + n_rows)
        x_at, y_at = x_rows.to(tl.int64) * WIDTH, y_rows.to(tl.int64) * WIDTH
        n_at = n_rows.to(tl.int64) * WIDTH
        share_of_mean = 1.0 / tl.maximum(sizes, 1.0)[:, None]

        real, fake = tl.zeros([TILE, TILE], tl.float32), tl.zeros([TILE, NEGATIVES], tl.float32)
        for start in range(0, WIDTH, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            x, y, n = _load(table, x_at, y_at, n_at, columns, band, share_of_mean, CBOW)
            real, fake = tl.dot(x, tl.trans(y), real), tl.dot(x, tl.trans(n), fake)
        pull, real_loss = _logistic(real, pairs)
        push, fake_loss = _logistic(-fake, noise)
        losses += (real_loss + fake_loss).to(tl.float64)
        examples += tl.sum(pairs, axis=1).to(tl.float64)

        for start in range(0, WIDTH, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            x, y, n = _load(table, x_at, y_at, n_at, columns, band, share_of_mean, CBOW)
            x_change = tl.dot(-push, n, tl.dot(pull, y))
            if CBOW:  # Every word of a window gets the mean's whole change, as in word2vec.
                x_change = tl.dot(band, x_change.to(tl.float16))
            y_change, n_change = tl.dot(tl.trans(pull), x), tl.dot(tl.trans(-push), x)
            _add(table, x_at, columns, x_change, x_rate, present)
            _add(table, y_at, columns, y_change, y_rate, is_centre)
            _add(table, n_at, columns, n_change, n_rate, n_rows >= 0)
        tile += 1

    tl.store(totals + 2 * tl.program_id(0), tl.sum(losses))
    tl.store(totals + 2 * tl.program_id(0) + 1, tl.sum(examples))


@triton.jit
def _load(table, x_at, y_at, n_at, columns, band, share_of_mean, CBOW: tl.constexpr):
    # Past the multiprocessor's own cache, which does not see other programs' updates.
    x = tl.load(table + x_at[:, None] + columns, cache_modifier=".cg").to(tl.float16)
    y = tl.load(table + y_at[:, None] + columns, cache_modifier=".cg").to(tl.float16)
    n = tl.load(table + n_at[:, None] + columns, cache_modifier=".cg").to(tl.float16)
    if CBOW:
        x = (tl.dot(tl.trans(band), x) * share_of_mean).to(tl.float16)
    return x, y, n
