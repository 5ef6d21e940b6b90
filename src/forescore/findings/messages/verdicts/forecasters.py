"""The verdicts on forecasters: who took part, their consistency, traits, updates and side forecasts."""

from forescore.findings.analyses.consistency import ConsistencyResult
from forescore.findings.analyses.participants import ParticipantsResult
from forescore.findings.analyses.side_forecasts import SideForecastsResult
from forescore.findings.analyses.updating import UpdatingResult
from forescore.findings.estimators.regression import Trait, TraitEffects
from forescore.findings.frame import ModelFrame
from forescore.findings.messages.claims import (
    add_article,
    format_association,
    format_comparison,
    format_estimate,
    format_generalization,
    format_loss_name,
    format_range,
    format_these_questions,
    is_uninformative,
)
from forescore.findings.messages.verdicts.groups import format_gap, format_gap_in_both_scopes
from forescore.wording import format_count, format_list, format_number, format_percent

MAX_LISTED_TRAITS = 3


def format_participants(result: ParticipantsResult) -> list[str]:
    has_rounds = result.round_count > 1
    total = (
        f"{format_count(result.forecaster_count, 'forecaster')} made "
        f"{format_count(result.entry_count, 'entry', 'entries')} on {format_count(result.question_count, 'question')}"
    )
    if has_rounds:
        total += f" in {result.round_count:,} rounds"
    if result.comparison_count:
        total += f"; {result.comparison_count:,} of them took part for comparison only"
    mean = result.questions_per_entrant
    questions = format_count(int(mean), "question") if mean.is_integer() else f"{format_number(mean, 2)} questions"
    clauses = [f"{total}.", f"an entrant answered {questions}{' a round' if has_rounds else ''} on average."]
    if result.retained_share is not None:
        joined = f", which {result.joined_count:,} more joined" if result.joined_count else ""
        retained = format_percent(result.retained_share)
        clauses.append(f"of the first round's entrants, {retained} have entries in the last{joined}.")
    return clauses


def format_consistency(frame: ModelFrame, result: ConsistencyResult) -> list[str]:
    clauses, top = [], f"the top {frame.tournament.rules.analysis.top}"
    if result.halves is not None:
        subject = f"those who did well on half of {format_these_questions(frame, result.question_count)} tended to do"
        outcomes = f"{subject} well on the other half", f"{subject} badly on the other half"
        clauses.append(format_association(result.halves, *outcomes))
    if result.rounds is not None:
        subject = "those who did well in one round tended to do"
        clauses.append(format_association(result.rounds, f"{subject} well in the next", f"{subject} badly in the next"))
    if result.periods is not None:
        subject = "entries that did well in odd periods did"
        clause = format_association(result.periods, f"{subject} well in even ones", f"{subject} badly in even ones")
        if result.periods.clear and not result.periods.is_negative:
            clause += " One forecast path gives both, so this alone is no sign of skill."
        clauses.append(clause)
    if (repeats := result.across_questions) is not None:
        clauses.append(
            f"of {format_count(repeats.total, 'forecaster')}, {repeats.observed:,} reached {top} on two or more "
            f"questions{' of one round' if result.round_count > 1 else ''}; "
            f"drawing lots would give about {format_number(repeats.expected, 2)}."
        )
    if (repeats := result.across_rounds) is not None:
        clauses.append(
            f"of {format_count(repeats.total, 'place')} in {top} whose holder answered the question in the next round, "
            f"{repeats.observed:,} {'was' if repeats.observed == 1 else 'were'} kept; "
            f"drawing lots would give about {format_number(repeats.expected, 2)}."
        )
    return clauses


def _format_trait(trait: Trait) -> str:
    if trait.versus is None:
        return f"higher “{trait.label}”"
    return f"“{trait.label}”" if trait.versus == "no" else f"“{trait.label}” (against “{trait.versus}”)"


def _format_trait_effects(effects: TraitEffects, noun: str, measure: str, topic: str) -> list[str]:
    """State which traits go with `topic`. `noun` names a trait, and `measure` the quantity that an effect changes."""
    claims = sorted(effects.claims.items(), key=lambda item: round(item[1].p or 0, 9))
    clear = [(trait, claim) for trait, claim in claims if claim.clear]
    unclear = [(trait, claim) for trait, claim in claims if not claim.clear]
    condition = "other things equal, " if effects.is_joint else ""
    clauses = [
        f"{condition}{_format_trait(trait)} went with {measure} {format_estimate(claim)}."
        for trait, claim in clear[:MAX_LISTED_TRAITS]
    ]
    if further := clear[MAX_LISTED_TRAITS:]:
        clauses.append(f"there are clear links with {format_list(_format_trait(trait) for trait, _ in further)} too.")
    if all(is_uninformative(claim) for _, claim in claims):
        return [f"there is too little data to tell which {noun}s go with {topic}."]
    if len(claims) == len(unclear) == 1:
        trait, claim = unclear[0]
        possible = f"{_format_trait(trait)} could go with {measure} {format_range(claim)}"
        return [f"there is no clear evidence of a link: {possible}."]
    if len(unclear) == 1:
        clauses.append(f"there is no clear evidence that {_format_trait(unclear[0][0])} goes with {topic}.")
    elif unclear:
        subject = f"{'either' if len(unclear) == 2 else 'any'} of the {'other ' if clear else ''}{len(unclear)} {noun}s"
        clauses.append(f"there is no clear evidence that {subject} goes with {topic}.")
    if names := [_format_trait(trait) for trait, claim in unclear if claim.excludes_null]:
        clauses.append(
            f"tested alone, {format_list(names, 3)} would stand out, but among several {noun}s that may be chance."
        )
    return clauses


def format_traits(frame: ModelFrame, effects: TraitEffects) -> list[str]:
    headline, *clauses = _format_trait_effects(effects, "trait", add_article(format_loss_name(frame)), "accuracy")
    return [f"on {format_these_questions(frame, effects.question_count)}, {headline}", *clauses]


def format_updating(frame: ModelFrame, result: UpdatingResult) -> list[str]:
    clauses, loss = [], format_loss_name(frame)
    if result.change is not None:
        other = (
            "the forecasts that they replaced" if result.is_between_rounds else "the first forecasts that they replaced"
        )
        scope = f"on {format_these_questions(frame, result.question_count)}"
        clauses.append(format_comparison(result.change, loss, "updates", other, scope))
        clauses += format_generalization(result.change, result.general_change, loss)
    if result.carried_gap is not None:
        clauses += format_gap_in_both_scopes(frame, result.carried_gap)
    if result.new_gap is not None:
        clauses.append(f"with the same history in hand, {format_gap(frame, result.new_gap)}")
    if result.updated_share is not None:
        clauses.append(f"of the entries that could be revised, {format_percent(result.updated_share)} were updated.")
    if result.reasons is not None:
        clauses += _format_trait_effects(result.reasons, "reason", add_article(loss), "the accuracy of an update")
    if result.predictors is not None:
        clauses += _format_trait_effects(result.predictors, "trait", "odds of updating", "updating")
    return clauses


def format_side_forecasts(frame: ModelFrame, result: SideForecastsResult) -> list[str]:
    claim, loss = result.claim, add_article(format_loss_name(frame))
    link = "missing the side forecast went with missing the main one"
    if is_uninformative(claim):
        headline = f"there is too little data to tell whether {link}."
    elif claim.clear:
        headline = (
            f"entries that missed their side forecast did {'better' if claim.is_negative else 'worse'} "
            f"on the main one: twice the miss went with {loss} {format_estimate(claim)}."
        )
    else:
        headline = f"there is no clear evidence that {link}: twice the miss could go with {loss} {format_range(claim)}."
    entries = format_count(result.entry_count, "entry", "entries")
    return [headline, f"that rests on {entries} by {format_count(result.forecaster_count, 'forecaster')}."]
