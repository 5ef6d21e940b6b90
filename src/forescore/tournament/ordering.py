"""Sort rows canonically, so that the row order of a file never changes a result."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from forescore.parsing.sheets import Sheet
from forescore.tournament import labels


def sort_sheet(sheet: Sheet, columns: Sequence[str]) -> Sheet:
    """Return `sheet` stably sorted by those of `columns` that it has, nulls first."""
    order = compute_sort_order(sheet.frame, columns)
    return sheet if order is None else sheet.take(order)


def compute_sort_order(frame: pl.DataFrame, columns: Sequence[str]) -> np.ndarray | None:
    """Return the row indices in sorted order, or None if `frame` is already sorted."""
    key_columns = [frame[name] for name in columns if name in frame and frame[name].count()]
    # Ranks let the whole key be one integer, which sorts several times faster than a row of columns.
    key = labels.pack_keys(
        pl.DataFrame([c if c.dtype == pl.Enum else labels.factorize_column(c)[1].alias(c.name) for c in key_columns]),
        [c.name for c in key_columns],
    )
    if (key[1:] >= key[:-1]).all():
        return None
    # Neighbouring rows with consecutive keys, such as an entry's periods, move as one run.
    starts = np.flatnonzero(np.r_[True, key[1:] - key[:-1] != 1])
    if 4 * len(starts) < len(key):
        run_order = _argsort_stable(key[starts])
        run_starts, lengths = starts[run_order], np.diff(starts, append=len(key))[run_order]
        if (key[run_starts[1:]] >= key[run_starts[:-1]] + lengths[:-1]).all():
            return labels.expand_ranges(run_starts.astype(np.int32), lengths.astype(np.int32)).view(np.uint32)
    return _argsort_stable(key)


def _argsort_stable(key: np.ndarray) -> np.ndarray:
    """Return a stable argsort. With the row index in each key's low bits, NumPy's faster unstable sort suffices."""
    key = np.subtract(key, key.min(), dtype=np.int64)
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return key.argsort(kind="stable")
    key <<= bits
    key |= np.arange(len(key), dtype=np.uint32)
    key.sort()
    key &= (1 << bits) - 1
    return key.astype(np.uint32)
