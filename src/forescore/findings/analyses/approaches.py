"""Which approaches go with accuracy, where were they used, and what are the best entries like?"""

from dataclasses import dataclass, replace

import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings import attributes
from forescore.findings.analyses.cohorts import compare_by_attribute
from forescore.findings.analyses.consistency import mark_top_entries
from forescore.findings.attributes import Groups
from forescore.findings.estimators.groups import GroupGap, claim_gap, compare_groups
from forescore.findings.estimators.questions import QuestionLeads
from forescore.findings.finding import Evidence
from forescore.findings.frame import ModelFrame, center_within_cells
from forescore.ranking.standings import count_required_questions

NOT_COMPETING = "not competing"


@dataclass(frozen=True)
class TopShare:
    """The `level` with the most top entries, its share of them, and its share of all entries."""

    level: str
    share_of_top: float
    share_of_all: float


@dataclass
class ApproachesResult:
    gap: GroupGap
    leads: QuestionLeads | None
    top_share: TopShare | None = None
    outsider_gap: GroupGap | None = None


def analyze_approaches(evidence: Evidence, frame: ModelFrame, by: str | None = None) -> ApproachesResult:
    by = by or next(iter(attributes.list_approaches(frame.tournament)), None)
    if by is None:
        raise InsufficientDataError("an attribute that says how each forecast was made, such as “method”")
    comparison = compare_by_attribute(evidence, frame, by)
    result, groups = ApproachesResult(comparison.gap, comparison.leads), comparison.gap.groups
    keys = ("round", "question", "group")
    usage = attributes.build_groups(frame.tournament, frame.entries, by) if groups.kind == "questions" else groups
    counts = usage.rows.group_by(keys).agg(n=pl.col("entry").n_unique()).sort(keys)
    evidence.add_rows("usage", counts.with_columns(share=pl.col("n") / pl.col("n").sum().over("round", "question")))
    with evidence.try_part("the description of the best entries"):
        result.top_share = _describe_top_entries(evidence, frame, groups.name)
    if (
        groups.kind == "forecasters"
        and (groups.rows["role"] == "entrant").all()
        and frame.rows.height < frame.all_rows.height
    ):
        with evidence.try_part("the comparison with those who do not compete"):
            result.outsider_gap = _compare_with_outsiders(evidence, frame, groups)
    evidence.add_caveat("self_selected_approach")
    return result


def _mark_top_forecasters(frame: ModelFrame) -> pl.DataFrame:
    """On one probability question the top goes to the most extreme forecast, so rank forecasters over all of them."""
    rules, rows = frame.tournament.rules, frame.entries
    means = center_within_cells(rows).group_by("forecaster").agg(pl.col("y").mean().round(12), n=pl.len())
    required = count_required_questions(rules.standings, means["n"].to_numpy(), rows["round_question"].n_unique())
    means = means.filter(pl.col("n") >= required)
    if means.height <= rules.analysis.top:
        raise InsufficientDataError(f"more entrants than the top {rules.analysis.top}")
    top = means.filter(pl.col("y").rank("min") <= rules.analysis.top)["forecaster"]
    return rows.with_columns(top=pl.col("forecaster").is_in(top.implode()))


def _describe_top_entries(evidence: Evidence, frame: ModelFrame, approach: str) -> TopShare | None:
    """Add each category's share of the top entries, beside its share of all entries."""
    rows, top_share = mark_top_entries(frame) if frame.is_ratio else _mark_top_forecasters(frame), None
    shares = {
        name: pl.col(count) / pl.col(count).sum().over("round")
        for name, count in (("share_of_top", "top"), ("share_of_all", "n"))
    }
    for name in dict.fromkeys([approach, *attributes.list_covariates(frame.tournament)]):
        with evidence.try_part(f"the best entries by {name}"):
            groups = attributes.build_groups(frame.tournament, rows, name)
            counts = (
                groups.rows.group_by("round", "group").agg(n=pl.len(), top=pl.col("top").sum()).sort("round", "group")
            )
            evidence.add_rows(
                "top", counts.select("round", pl.lit(groups.name).alias("attribute"), "group", "n", "top", **shares)
            )
            if name == approach and counts["top"].sum():
                totals = counts.group_by("group").agg(pl.col("top", "n").sum())
                totals = totals.sort("top", "n", "group", descending=[True, False, False])
                top_share = TopShare(*totals.select("group", pl.col("top", "n") / pl.col("top", "n").sum()).row(0))
    return top_share


def _compare_with_outsiders(evidence: Evidence, frame: ModelFrame, groups: Groups) -> GroupGap:
    outsiders = frame.all_rows.filter(role="comparison")
    rule = list(frame.tournament.rules.standings.competing)
    values = attributes.get_values(frame.tournament, outsiders, rule[0]).unique().to_list()
    labels = [groups.get_label(level) for level in groups.levels]
    has_unique_name = len(rule) == len(values) == 1 and isinstance(values[0], str) and values[0] not in labels
    label = values[0] if has_unique_name else NOT_COMPETING
    if label in labels:
        raise InsufficientDataError(f"approaches with other names than {label!r}")
    entrants = groups.rows.filter(pl.col("round").is_in(outsiders["round"].unique().implode()))
    entrants = entrants.with_columns(pl.col("group").cast(pl.String).replace(groups.levels, labels))
    rows = pl.concat([outsiders.with_columns(group=pl.lit(label)), entrants]).cast({"group": pl.Enum([label, *labels])})
    groups = replace(groups, rows=rows, requires_name=False)
    gap = claim_gap(evidence, frame, compare_groups(evidence, frame, groups, "with outsiders", versus=label))
    with evidence.try_part("the unadjusted comparison with those who do not compete"):
        compare_groups(evidence, frame, groups, "with outsiders, unadjusted", within_cells=False)
    return gap
