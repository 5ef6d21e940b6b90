"""The verdicts that compare groups: cohorts, approaches, rounds and horizons."""

from forescore.findings.analyses.approaches import ApproachesResult
from forescore.findings.analyses.cohorts import CohortsResult, PooledGap
from forescore.findings.analyses.horizons import HorizonsResult
from forescore.findings.analyses.rounds import RoundsResult
from forescore.findings.attributes import Groups
from forescore.findings.estimators.groups import GroupGap
from forescore.findings.estimators.questions import QuestionLeads
from forescore.findings.finding import THESE
from forescore.findings.frame import ModelFrame
from forescore.findings.messages.claims import (
    format_comparison,
    format_estimate,
    format_generalization,
    format_loss_name,
    format_questions,
    format_range,
    format_these_questions,
    is_uninformative,
)
from forescore.wording import format_count, format_list, format_metric_name, format_number, format_percent

_GROUP_TEMPLATES = {
    "forecasters": "the “{}” group",
    "questions": "entries on the “{}” questions",
    "round": "entries in round {}",
    "rounds": "entries in rounds {}",
    "successive": "the {} round",
    "periods": "the {} periods",
    "versions": "forecasts made {} in a question's life",
    "updates": "{} entries",
}


def format_group(groups: Groups, level: str) -> str:
    return _GROUP_TEMPLATES[groups.kind].format(groups.get_label(level))


def format_gap(frame: ModelFrame, gap: GroupGap, scope: str = "") -> str:
    """Compare the gap's two groups. If the data selected the pair, the more accurate group is the subject."""
    claim, (subject, other), description = gap.claim, gap.pair, "a gap"
    if gap.is_selected and not claim.is_negative:
        claim, subject, other = claim.swap_sides(), other, subject
    if gap.is_selected and len(gap.groups.levels) > 2:
        description = f"a gap between any of the {len(gap.groups.levels)} groups"
    names = format_group(gap.groups, subject), format_group(gap.groups, other)
    return format_comparison(claim, format_loss_name(frame), *names, scope, description)


def format_gap_in_both_scopes(frame: ModelFrame, gap: GroupGap) -> list[str]:
    if gap.claim.scope != THESE:
        return [f"taking the questions as a sample of their kind, {format_gap(frame, gap)}"]
    scope = f"on {format_these_questions(frame, gap.groups.rows['question'].n_unique())}"
    general = gap.general_claim
    if general is not None and gap.is_selected and not gap.claim.is_negative:
        general = general.swap_sides()
    return [format_gap(frame, gap, scope), *format_generalization(gap.claim, general, format_loss_name(frame))]


def _format_leads(frame: ModelFrame, leads: QuestionLeads | None) -> list[str]:
    if leads is None:
        return []
    if not leads.questions:
        return ["no single question shows a clear gap, once the number of comparisons is allowed for."]
    parts = [
        f"{format_group(leads.groups, level)} on {format_questions(frame.tournament, questions)}"
        for level, questions in leads.questions.items()
    ]
    led_count = len({question for questions in leads.questions.values() for question in questions})
    rest = " On the others the evidence is not clear." if led_count < leads.question_count else ""
    return [f"question by question, a clear lead went to {', and to '.join(parts)}.{rest}"]


def format_cohorts(frame: ModelFrame, result: CohortsResult) -> list[str]:
    clauses = [*format_gap_in_both_scopes(frame, result.gap), *_format_leads(frame, result.leads)]
    if result.pooled is not None:
        clauses.append(_format_pooled_gap(frame, result.gap, result.pooled))
    if result.gap.claim.clear and result.other_metrics:
        parts = [
            f"{verb} on {format_list(map(_format_other_metric, names))}"
            for direction, verb in ((1, "holds"), (-1, "is reversed"), (0, "is not clear"))
            if (names := [name for name, each in result.other_metrics.items() if each == direction])
        ]
        clauses.append(f"by other metrics, the gap between the groups' members {', and '.join(parts)}.")
    return clauses


def _format_other_metric(name: str) -> str:
    return "correlation with the truth" if name == "correlation" else format_metric_name(name)


def _format_pooled_gap(frame: ModelFrame, gap: GroupGap, pooled: PooledGap) -> str:
    claim, (best, other) = pooled.claim, gap.pair
    if not claim.is_negative:
        claim, best, other = claim.swap_sides(), other, best
    if is_uninformative(claim):
        ending = "there is too little data to test that gap"
    elif claim.clear:
        ending = f"that is {format_estimate(claim)}"
    else:
        where = "in further rounds" if claim.sampling_unit == "rounds" else "on new questions"
        ending = f"that is no clear evidence of a gap, as {where} it could be {format_range(claim)}"
    mean = f"{'geometric mean' if frame.is_ratio else 'mean'} {format_metric_name(frame.metric)}"
    return (
        f"pooled into one median forecast, {format_group(gap.groups, best)} had a {mean} of "
        f"{format_number(pooled.losses[best])} and {format_group(gap.groups, other)} "
        f"{format_number(pooled.losses[other])}: {ending}."
    )


def format_approaches(frame: ModelFrame, result: ApproachesResult) -> list[str]:
    clauses = [*format_gap_in_both_scopes(frame, result.gap), *_format_leads(frame, result.leads)]
    if (top := result.top_share) is not None and result.gap.groups.kind == "forecasters":
        top_count = frame.tournament.rules.analysis.top
        best = f"the entries of the top {format_count(top_count, 'forecaster')}"
        if frame.is_ratio:
            best = f"the top {format_count(top_count, 'entry', 'entries')} on each question"
        clauses.append(
            f"of {best}, {format_percent(top.share_of_top)} came from {format_group(result.gap.groups, top.level)}, "
            f"which made {format_percent(top.share_of_all)} of all entries."
        )
    if result.outsider_gap is not None:
        clauses.append(f"beside those who do not compete, {format_gap(frame, result.outsider_gap)}")
    return clauses


def format_rounds(frame: ModelFrame, result: RoundsResult) -> list[str]:
    headline, *clauses = format_gap_in_both_scopes(frame, result.gap)
    if result.adjusted_gap is not None:
        clauses.append(f"allowing for the traits of those who took part, {format_gap(frame, result.adjusted_gap)}")
    if (gap := result.same_periods_gap) is not None:
        rounds = "two successive rounds" if gap.groups.kind == "successive" else "both rounds"
        clauses.append(f"on the periods that {rounds} asked, among those who were in both, {format_gap(frame, gap)}")
    if result.is_matched:
        headline = f"at equal horizons, {headline}"
    return [headline, *clauses, *_format_leads(frame, result.leads)]


def format_horizons(frame: ModelFrame, result: HorizonsResult) -> list[str]:
    rounds = [f"in round {round} alone, {format_gap(frame, gap)}" for round, gap in result.round_gaps.items()]
    return [*format_gap_in_both_scopes(frame, result.gap), *rounds]
