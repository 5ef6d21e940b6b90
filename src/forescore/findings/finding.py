"""The result types: the claims, tables and models that an analysis records, and the finding that words them."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.tournament import labels

if TYPE_CHECKING:
    from forescore.stats.fitted import Fitted

Scope = Literal["these questions", "questions in general"]
THESE: Scope = "these questions"
GENERAL: Scope = "questions in general"
_CLAIM_SCHEMA = {
    **dict.fromkeys(("name", "scope", "about", "unit"), pl.String()),
    **dict.fromkeys(("effect", "lower", "upper", "p"), pl.Float64()),
    "clear": pl.Boolean(),
    "n": pl.Int64(),
    "model": pl.String(),
}


@dataclass(frozen=True)
class Claim:
    """One effect with its interval at `confidence_level`. The verdict asserts it if `clear`. `p` is corrected.

    With the scope `these questions` it generalises to other forecasters like these, given the same questions and
    outcomes. With `questions in general` it also generalises to new values of `sampling_unit`.
    """

    name: str
    scope: Scope
    about: str
    unit: str
    effect: float
    lower: float | None
    upper: float | None
    p: float | None
    clear: bool
    n: int
    model: str
    confidence_level: float = 0.95
    sampling_unit: Literal["questions", "rounds"] = "questions"

    @property
    def is_ratio(self) -> bool:
        return self.unit.endswith("ratio")

    @property
    def is_negative(self) -> bool:
        """Whether the effect is below the null value, which is 1 for a ratio and 0 otherwise."""
        return self.effect < int(self.is_ratio)

    @property
    def excludes_null(self) -> bool:
        """Whether the interval excludes the null value. After a correction, the claim may still not be `clear`."""
        return self.lower is not None and self.upper is not None and not self.lower <= int(self.is_ratio) <= self.upper

    def swap_sides(self) -> "Claim":
        """Return the same comparison with its two sides exchanged."""

        def invert_effect(value: float) -> float:
            return 1 / value if self.is_ratio else -value

        lower, upper = (None if end is None else invert_effect(end) for end in (self.upper, self.lower))
        return replace(self, effect=invert_effect(self.effect), lower=lower, upper=upper)


@dataclass(frozen=True)
class Caveat:
    """A limit of an analysis. `messages.notes` looks up the text by `code` and fills in `values`."""

    code: str
    values: Mapping[str, Any]


@dataclass(eq=False)
class Evidence:
    """What an analysis records while it runs. `attributes` are those that it examines."""

    attributes: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    models: dict[str, "Fitted"] = field(default_factory=dict)
    caveats: list[Caveat] = field(default_factory=list)

    def add_claim(self, claim: Claim) -> Claim:
        self.claims.append(claim)
        return claim

    def add_rows(self, table_name: str, rows: pl.DataFrame) -> None:
        """Append `rows` to a table, with enums as text and non-finite values as null."""
        rows, numbers = labels.decode_enums(rows), pl.col(pl.Float64)
        rows = rows.with_columns(pl.when(numbers.is_finite()).then(numbers))
        if table_name in self.tables:
            rows = pl.concat([self.tables[table_name], rows], how="diagonal_relaxed")
        self.tables[table_name] = rows

    def add_group_evidence(self, level: str, other: "Evidence") -> None:
        """Merge the evidence on one group. `level` prefixes its claims and models, and fills the column `among`."""
        self.claims += [replace(claim, name=f"{level}: {claim.name}") for claim in other.claims]
        self.models |= {f"{level}: {name}": model for name, model in other.models.items()}
        self.caveats += other.caveats
        for name, table in other.tables.items():
            self.add_rows(name, table.select(pl.lit(level).alias("among"), pl.all()))

    def set_main_table(self, table_name: str) -> None:
        self.tables = {table_name: self.tables[table_name]} | self.tables

    def add_caveat(self, code: str, **values: Any) -> None:
        self.caveats.append(Caveat(code, values))

    @contextmanager
    def try_part(self, part: str) -> Iterator[None]:
        """Run an optional part of an analysis. If the data cannot support it, record that as a caveat."""
        try:
            yield
        except InsufficientDataError as error:
            self.add_caveat("omitted_part", part=part, reason=str(error))


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """The answer to one research question. The first of `tables` is the main one.

    A finding that the tournament cannot answer has no tables. Its verdict says what it needs, as does `error`.
    """

    name: str
    title: str
    metric: str | None = None
    attributes: list[str] = field(default_factory=list)
    verdict: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    models: dict[str, "Fitted"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    confidence_level: float = 0.95
    is_provisional: bool = False
    error: InsufficientDataError | None = None
    exclusion_notes: list[str] = field(default_factory=list)  # those of `notes` on what the loss table leaves out

    @property
    def headline(self) -> str:
        """The sentence that answers the title."""
        return self.verdict[0]

    @property
    def table(self) -> pl.DataFrame:
        return next(iter(self.tables.values()))

    def claim(self, name: str, scope: Scope = THESE) -> Claim | None:
        return next((claim for claim in self.claims if (claim.name, claim.scope) == (name, scope)), None)

    def build_claims_table(self) -> pl.DataFrame:
        return pl.DataFrame({name: [getattr(c, name) for c in self.claims] for name in _CLAIM_SCHEMA}, _CLAIM_SCHEMA)

    def __str__(self) -> str:
        items = (
            textwrap.fill(text, 100, subsequent_indent="  ", initial_indent="- ", break_on_hyphens=False)
            for text in self.verdict
        )
        return "\n".join([self.title, *items])

    def __repr__(self) -> str:
        return f"{self}\nTables: {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        verdict = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.verdict)
        notes = "<br>".join(map(escape, [*self.notes, f"Tables: {', '.join(self.tables)}."]))
        table = self.table._repr_html_() if self.tables else ""
        return f"<h4>{escape(self.title)}</h4><ul>{verdict}</ul>{table}<p><small>{notes}</small></p>"
