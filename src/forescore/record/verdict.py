"""The outcome of a verification."""

from dataclasses import dataclass, field
from html import escape

from forescore.record.planning import RegisteredPlan


@dataclass(frozen=True)
class Discrepancy:
    """`change` is changed, dropped, added, reordered, withheld, late or mismatched."""

    change: str
    where: str
    what: str

    def __str__(self) -> str:
        return f"{self.change.capitalize()}: {self.where}: {self.what}"


@dataclass(frozen=True)
class Verdict:
    """What was `confirmed`, the `discrepancies`, and `notes` on what a reader should weigh."""

    confirmed: list[str] = field(default_factory=list)
    discrepancies: list[Discrepancy] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    planned: RegisteredPlan | None = None

    @property
    def ok(self) -> bool:
        return not self.discrepancies

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        count = len(self.discrepancies)
        title = "Verified." if self.ok else f"Not verified: {count:,} discrepanc{'y' if count == 1 else 'ies'}."
        lines = [title, *(f"  {line}" for line in self.discrepancies or self.confirmed)]
        lines += ["Notes:", *(f"  {note}" for note in self.notes)] if self.notes else []
        # Text from the checked files must not inject terminal control characters or line breaks.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
