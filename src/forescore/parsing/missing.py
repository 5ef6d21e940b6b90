"""The spellings of a missing value."""

#: What R, pandas, Excel, SQL, Stata and SAS write for a missing value. Case-sensitive, since Nan is a name.
MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", ".")
#: Missing in a number, date or boolean cell, in any letter case. The additions are valid categories in a text cell.
MISSING_WORDS = frozenset({*(marker.lower() for marker in MISSING_MARKERS), "", "none", "-", "–", "—"})


def is_missing_text(text: str | None) -> bool:
    """Return whether `text`, from a number, date or boolean cell, denotes a missing value."""
    return text is None or text.strip().lower() in MISSING_WORDS
