"""The building blocks of a report section. All text is plain, and the page escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

Spec = dict[str, Any]  # a Vega-Lite specification, or part of one

# A larger chart is slow to render and hard to read. Select a subset, and state that in the caption.
MAX_PANELS = 24
MAX_CATEGORIES = 30  # per axis
MIN_FIXED_POINT, MAX_FIXED_POINT = 1e-4, 1e12  # numbers outside this range are shown with an exponent


@dataclass(frozen=True)
class Figure:
    """A chart, the table that it is drawn from, and a caption that says how to read it.

    `chart` is a single or layered Vega-Lite view without data or theme; its `width` is a maximum. Every layer
    reads `table`, and selects rows with `charts.filter_values`. With `panel`, the chart is repeated for each value
    of that column, in order of appearance, in a responsive grid. A second line in the value is the panel's subtitle.
    `name` is the stem of the exported files.
    """

    name: str
    title: str
    table: pl.DataFrame
    chart: Spec
    caption: str = ""
    panel: str | None = None
    columns: int = 3  # of panels, on a wide page

    def split_panels(self) -> list[tuple[str, pl.DataFrame]]:
        """Return the title and the rows of each panel."""
        if self.panel is None:
            return [("", self.table)]
        parts = self.table.partition_by(self.panel, as_dict=True, maintain_order=True)
        return [(str(title), rows) for (title,), rows in parts.items()]


@dataclass(frozen=True)
class Table:
    """A table of raw values, formatted by the page. Rows after the first `visible_rows` are collapsed and searchable.

    `labels` gives column headings (default: the name, capitalised) and `formats` Python format specs such as
    ".0%", or "p" for p-values. `muted` names a hidden boolean column that marks the rows to show in gray.
    """

    name: str
    title: str
    table: pl.DataFrame
    caption: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    formats: Mapping[str, str] = field(default_factory=dict)
    visible_rows: int = 15
    muted: str | None = None


@dataclass(frozen=True)
class Note:
    """A paragraph in small type, such as a finding's model and sample size."""

    text: str


@dataclass(frozen=True)
class Details:
    """Collapsed blocks. Their charts are always printed, and their tables only if expanded."""

    title: str
    blocks: Sequence["Block"]


Block = Figure | Table | Note | Details | str  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """Sentences computed from the data, and the blocks that support them.

    The first `headlines` findings may be repeated in the report's summary, so each must be self-contained.
    """

    findings: Sequence[str]
    blocks: Sequence[Block] = ()
    headlines: int = 1
