"""The verdicts on benchmarks and on the difficulty of questions."""

from forescore.findings.analyses.against_benchmarks import AVERAGE, BenchmarksResult, QuestionWins
from forescore.findings.analyses.difficulty import DifficultyResult, Stability
from forescore.findings.analyses.histories import HistoryLink
from forescore.findings.finding import GENERAL, THESE, Claim
from forescore.findings.frame import ModelFrame
from forescore.findings.messages.claims import (
    MAX_NAMED_QUESTIONS,
    format_association,
    format_comparison,
    format_correlation,
    format_estimate,
    format_generalization,
    format_loss_name,
    format_questions,
    format_range,
    format_these_questions,
    is_uninformative,
)
from forescore.wording import format_count, format_list, format_metric_name, format_number, format_percent

_FEATURE_PHRASES = {
    "sd": "had spread more widely",
    "mad": "had moved in larger steps",
    "relative_sd": "had wandered further for the size of their steps",
    "entropy": "had been more irregular",
}


def format_benchmarks(frame: ModelFrame, result: BenchmarksResult) -> list[str]:
    clauses, loss, has_several = [], format_loss_name(frame), len(result.benchmarks) > 1
    if result.best is not None:
        claims, scope = result.claims[THESE], f"on {format_these_questions(frame, result.question_count)}"
        name = f"the {'best benchmark' if has_several else 'benchmark'} “{result.best}”"
        clauses.append(format_comparison(claims[result.best], loss, "the entrants", name, scope))
        clauses += format_generalization(claims[result.best], result.claims.get(GENERAL, {}).get(result.best), loss)
        if has_several:
            clauses.append(_format_benchmark_counts(result.benchmarks, claims))
        if AVERAGE in claims:
            clauses.append(format_comparison(claims[AVERAGE], loss, "the entrants", "the average benchmark"))
    if result.wins is not None:
        clauses.append(_format_question_wins(frame, result.wins, has_several))
    return clauses


def _format_benchmark_counts(names: list[str], claims: dict[str, Claim]) -> str:
    clear = [name for name in names if name in claims and claims[name].clear]
    beaten = [name for name in clear if claims[name].is_negative]
    if len(beaten) == len(names):
        return f"on average, the entrants clearly beat {'both' if len(names) == 2 else f'all {len(names)}'} benchmarks."
    outcome = f"clearly beat {format_list(beaten, 8) or 'none'}"
    if unbeaten := [name for name in clear if name not in beaten]:
        outcome += f", and clearly lost to {format_list(unbeaten, 8)}"
    rest = "; against the rest the evidence is not clear" if 0 < len(clear) < len(names) else ""
    return f"of the {len(names)} benchmarks, the entrants on average {outcome}{rest}."


def _format_question_wins(frame: ModelFrame, wins: QuestionWins, has_several: bool) -> str:
    if not wins.won_questions and not wins.loss_count:
        return f"no single question shows a clear gap to {'its best' if has_several else 'the'} benchmark."
    cases = format_count(wins.case_count, "question")
    if wins.round_count > 1:
        cases = f"{format_count(wins.case_count, 'case')} (a question in a round)"
    won = f"{len(wins.won_questions):,}" if wins.won_questions else "none"
    if 0 < len(set(wins.won_questions)) <= MAX_NAMED_QUESTIONS:
        won += f" ({format_questions(frame.tournament, wins.won_questions)})"
    every, some = ("every benchmark", "at least one") if has_several else ("the benchmark", "it")
    lost = f"{wins.loss_count:,}" if wins.loss_count else "none"
    return f"of {cases}, the entrants on average clearly beat {every} in {won}, and clearly lost to {some} in {lost}."


def format_difficulty(frame: ModelFrame, result: DifficultyResult) -> list[str]:
    clauses = _format_extremes(frame, result)
    if result.omnibus is not None and result.omnibus.clear:
        share = format_percent(result.omnibus.effect)
        clauses.append(f"taken together, the questions do differ: they explain {share} of the variation in errors.")
    if result.stability is not None:
        clauses.append(_format_stability(result.stability))
    if result.history is not None:
        clauses.append(_format_history_link(result.history))
    if result.shift is not None and not is_uninformative(result.shift):
        clauses.append(_format_shift(result.shift))
    return clauses


def _format_extremes(frame: ModelFrame, result: DifficultyResult) -> list[str]:
    mean = f"{'geometric mean' if frame.is_ratio else 'mean'} {format_metric_name(frame.metric)}"
    hardest, easiest = (
        format_questions(frame.tournament, [each.question]) for each in (result.hardest, result.easiest)
    )
    high, low = format_number(result.hardest.mean), format_number(result.easiest.mean)
    rounds = {1: "", 2: "over both rounds, "}.get(result.round_count, f"over all {result.round_count:,} rounds, ")
    if result.gap.clear:
        return [
            f"{rounds}the hardest question was {hardest} ({mean} {high}) and the easiest {easiest} ({low}); "
            "luck in the outcomes is part of that.",
            f"against the easiest, the {format_loss_name(frame)} on the hardest was {format_estimate(result.gap)}.",
        ]
    if high == low:
        return [f"{rounds}no question was harder than another: the {mean} was {high} on each."]
    count = format_count(min(result.hardest.forecaster_count, result.easiest.forecaster_count), "forecaster")
    return [
        f"{rounds}the {mean} ran from {low} on {easiest} to {high} on {hardest}; "
        f"with {count} on a question, others might rank them otherwise."
    ]


def _format_round_span(rounds: list[str]) -> str:
    return f"round {rounds[0]}" if len(rounds) == 1 else f"rounds {rounds[0]} to {rounds[-1]}"


def _format_stability(stability: Stability) -> str:
    subject = f"questions that were hard in {_format_round_span(stability.earlier)}"
    later = _format_round_span(stability.later)
    return format_association(stability.claim, f"{subject} stayed hard in {later}", f"{subject} were easy in {later}")


def _format_history_link(link: HistoryLink) -> str:
    if not link.claim.clear:
        return (
            "there is no clear evidence that errors follow how much, or how irregularly, a history varied: "
            f"the strongest of {format_count(link.test_count, 'rank correlation')} is "
            f"{format_correlation(link.claim.effect)}, over {link.claim.n:,} questions."
        )
    subject = f"series that {_FEATURE_PHRASES[link.feature]}"
    if link.is_change:
        subject += f" than by round {link.round} became"
    else:
        subject = f"{subject} were" if link.round is None else f"in round {link.round}, {subject} were"
    return format_association(link.claim, f"{subject} harder", f"{subject} easier")


def _format_shift(claim: Claim) -> str:
    if claim.clear:
        return (
            f"the series shifted {'less' if claim.is_negative else 'more'} after the start than at earlier dates: "
            f"the shift was {format_estimate(claim)}."
        )
    return (
        "there is no clear evidence that the series shifted more, or less, after the start than before: "
        f"the shift could be {format_range(claim)}."
    )
