"""How an attribute divides rows into groups, and which groups are a tournament's cohorts."""

from dataclasses import dataclass

import polars as pl

from forescore.errors import InputError
from forescore.parsing import cells
from forescore.tournament import Tournament, labels
from forescore.tournament.columns import ENTRY

DEFAULT_COHORT = "entrants"
MISSING_LEVEL = "not stated"
MAX_DEFAULT_LEVELS = 6  # for an attribute that the user did not name; a number with more is split at its median
MAX_GROUPS = 20


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The cohorts by `attribute`. If that is None, those who compete are the only cohort, `DEFAULT_COHORT`.

    `entries` has a row per entry that screening keeps: its roll index `entry`, its key, `competing`, its `level`
    of the attribute (null if missing), and its `cohort`, the name to show. That enum lists the cohorts that compete
    first, then by size.
    """

    attribute: str | None
    entries: pl.DataFrame

    @property
    def names(self) -> list[str]:
        return labels.get_categories(self.entries["cohort"]).to_list()

    def get_members(self) -> dict[str, pl.Series]:
        """Return the roll indices of each cohort's entries."""
        return {name: self.entries.filter(cohort=name)["entry"] for name in self.names}

    def label_entries(self, entry: pl.Series) -> pl.Series:
        """Return the `cohort` of each roll index. It is null for a null index and for an entry in no cohort."""
        indices = labels.locate_keys(entry.cast(pl.Int64).fill_null(-1).to_numpy(), self.entries["entry"].to_numpy())
        return labels.gather_values(self.entries["cohort"], indices)


def get_cohorts(tournament: Tournament, attribute: str | None = None) -> Cohorts:
    """Return the cohorts by `attribute`.

    The default is the first with two to six values among: the attribute `cohort`, those that say who competes, and
    the first that the plan compares, if it is a forecaster's.
    """
    return tournament.get_cached(_build_cohorts, attribute and tournament.resolve_attribute(attribute)[0])


def _build_cohorts(tournament: Tournament, attribute: str | None) -> Cohorts:
    roll = tournament.roll.with_row_index("entry").filter(pl.col("excluded").is_null())
    roll = roll.select("entry", *ENTRY, "competing")
    attribute = attribute or _select_default_attribute(tournament, roll)
    if attribute is None:
        cohort = pl.lit(DEFAULT_COHORT, pl.Enum([DEFAULT_COHORT]))
        return Cohorts(None, roll.filter("competing").with_columns(level=cohort, cohort=cohort))
    level = assign_groups(tournament.get_attribute(roll.select(ENTRY), attribute), roll["forecaster"])
    name = level.cast(pl.String).fill_null(MISSING_LEVEL)
    if requires_attribute_name(level):
        name = f"{attribute}: " + name
    entries = roll.with_columns(level=level, cohort=name)
    sizes = entries.group_by("cohort").agg(pl.col("competing").any(), pl.len())
    names = sizes.sort("competing", "len", "cohort", descending=[True, True, False])["cohort"]
    return Cohorts(attribute, entries.cast({"cohort": pl.Enum(names)}))


def _select_default_attribute(tournament: Tournament, roll: pl.DataFrame) -> str | None:
    of_forecasters, rules = tournament.attributes["forecasters"], tournament.rules
    candidates = [
        *(name for name in (*of_forecasters, *tournament.attributes["entries"]) if name.casefold() == "cohort"),
        *rules.standings.competing,
        *(name for name in rules.analysis.compare[:1] if name in of_forecasters),
    ]
    for name in candidates if roll.height else ():
        if 2 <= tournament.get_attribute(roll.select(ENTRY), name).n_unique() <= MAX_DEFAULT_LEVELS:
            return tournament.resolve_attribute(name)[0]
    return None


def assign_groups(values: pl.Series, forecasters: pl.Series) -> pl.Series:
    """Return the group of each value of an attribute, as an enum that is null where the value is missing.

    A number with more than MAX_DEFAULT_LEVELS values is split at its median over `forecasters`. Lists, and text
    with more than MAX_GROUPS values, are refused.
    """
    if values.dtype.is_nested():
        raise InputError(f"The attribute {values.name!r} holds lists, which define no groups.", "Choose another.")
    level_count = values.drop_nulls().n_unique()
    if values.dtype.is_numeric() and level_count > MAX_DEFAULT_LEVELS:
        # One value per forecaster, so that those with many entries do not set the median.
        distinct = pl.DataFrame({"forecaster": forecasters, "value": values}).drop_nulls().unique()["value"]
        threshold = min(distinct.quantile(0.5, "lower") or 0, distinct.unique().sort()[-2])
        names = pl.Series(values.name, [f"up to {threshold:g}", f"over {threshold:g}"])
        return names.cast(pl.Enum(names)).gather((values > threshold).cast(pl.UInt32))
    if level_count > MAX_GROUPS:
        raise InputError(
            f"{values.name} has {level_count:,} values, too many to compare as groups.",
            f"Recode it to at most {MAX_GROUPS}, or pick some with --where.",
        )
    return encode_levels(values)


def encode_levels(values: pl.Series) -> pl.Series:
    """Return `values` as an enum of their texts, in the order of the values. Booleans become yes and no."""
    distinct = values.drop_nulls().unique().sort()
    if values.dtype == pl.Boolean:
        names = pl.Series(["yes" if value else "no" for value in distinct], dtype=pl.String)
    else:
        names = cells.to_text(distinct) if values.dtype.is_numeric() else distinct.cast(pl.String)
    return names.cast(pl.Enum(names.unique(maintain_order=True))).gather(values.rank("dense") - 1).alias(values.name)


def requires_attribute_name(groups: pl.Series) -> bool:
    """Return whether levels such as `yes`, `3`, `over 3` or `b` are meaningless without the attribute's name."""
    levels = labels.get_categories(groups)
    is_generic = levels.str.contains(r"^(.|(up to |over )?[-+\d.e]+)$") | cells.parse_booleans(levels).is_not_null()
    return is_generic.any()
