"""Assertions on the leaves of `run_analyses`."""

import math
import re

import polars as pl
import polars.selectors as cs
from polars.testing import assert_frame_equal
from pytest import approx

NON_FINITE = re.compile(r"(?i:\b(nan|inf|infinity)\b)|∞|\bNone(?! of| has| was| is)\b")


def assert_finite(leaves):
    for path, leaf in leaves.items():
        if isinstance(leaf, pl.DataFrame):
            non_finite = [column.name for column in leaf.select(cs.float()) if not column.is_finite().all()]
            assert not non_finite, f"{path}: {non_finite}"
        elif isinstance(leaf, list):
            assert not (sentences := [text for text in leaf if NON_FINITE.search(text)]), f"{path}: {sentences}"
        else:
            assert math.isfinite(leaf), path


def assert_same_results(actual, expected, compares_text=True, ignored_columns=()):
    """Assert equal leaves. Frames may differ in row order, and numbers by rounding error."""
    assert actual.keys() == expected.keys()
    for path, leaf in expected.items():
        if isinstance(leaf, pl.DataFrame):
            frames = (_sort_rows(frame.drop(ignored_columns, strict=False)) for frame in (actual[path], leaf))
            try:
                assert_frame_equal(*frames, rel_tol=1e-4, abs_tol=1e-6)
            except AssertionError as error:
                raise AssertionError(f"{path}: {error}") from None
        elif not isinstance(leaf, list):
            assert actual[path] == approx(leaf, rel=1e-4, abs=1e-6), path
        elif compares_text:
            assert actual[path] == leaf, path


def _sort_rows(frame):
    frame = frame.with_columns((cs.enum() | cs.categorical()).cast(pl.String))
    keys = [*frame.select(cs.string(), cs.temporal()), *frame.select(cs.integer(), cs.float().round_sig_figs(6))]
    return frame.sort(keys, maintain_order=True) if keys and frame.height else frame
