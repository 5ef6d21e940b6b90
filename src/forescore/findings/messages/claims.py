"""Claims as clauses that a reader without statistics takes the right way.

A clause starts in lower case and ends with its full stop, so that `format_sentence` can put qualifiers before it.
"""

from collections.abc import Iterable, Sequence

import polars as pl

from forescore.findings.finding import Claim
from forescore.findings.frame import ModelFrame
from forescore.scoring.metrics import Metric
from forescore.tournament import Tournament
from forescore.wording import (
    capitalize_first,
    format_count,
    format_level,
    format_list,
    format_metric_name,
    format_number,
)

MAX_TITLE_LENGTH = 70
MAX_NAMED_QUESTIONS = 4
MAX_INTERVAL_RATIO = 25  # between the ends of an interval that includes no effect and is still worth stating


def format_sentence(clause: str, qualifiers: Sequence[str] = ()) -> str:
    """Return `clause` as a sentence, after `qualifiers` such as "so far"."""
    return capitalize_first(f"{', '.join(qualifiers)}: {clause}" if qualifiers else clause)


def start_sentence(text: str, metric: Metric, names_family: bool) -> str:
    """Return `text` as a sentence. `names_family` tells apart the two families of a mixed tournament."""
    return f"In forecasting {metric.family}, {text}" if names_family else capitalize_first(text)


def format_verdict(frame: ModelFrame, clauses: Sequence[str], qualifiers: Sequence[str] = ()) -> list[str]:
    """Return a sentence per clause. The first, which is the headline, also says if the result is provisional."""
    headline = format_sentence(clauses[0], [*qualifiers, "so far"] if frame.is_provisional else qualifiers)
    return [headline, *(format_sentence(clause, qualifiers) for clause in clauses[1:])]


def format_loss_name(frame: ModelFrame) -> str:
    return "error" if frame.is_ratio else format_metric_name(frame.metric)


def add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def format_these_questions(frame: ModelFrame, question_count: int) -> str:
    """Return "these 12 questions", with their family if the tournament has both."""
    noun = "question"
    if (frame.tournament.schedule["kind"] == "number").n_unique() > 1:
        noun = "numeric question" if frame.is_ratio else "probability question"
    return f"this one {noun}" if question_count == 1 else f"these {format_count(question_count, noun)}"


def format_questions(tournament: Tournament, questions: Iterable[str]) -> str:
    """Return the titles of `questions` if they are few, or else their number."""
    distinct = list(dict.fromkeys(questions))
    if len(distinct) > MAX_NAMED_QUESTIONS:
        return format_count(len(distinct), "question")
    return format_list(tournament.get_cached(_build_quoted_titles)[question] for question in distinct)


def _build_quoted_titles(tournament: Tournament) -> dict[str, str]:
    """Return each question's title, truncated if it is long, or its id if the title is missing or repeats."""
    question, title = pl.col("question").cast(pl.String), pl.col("title")
    is_long = title.str.len_chars() > MAX_TITLE_LENGTH
    title = pl.when(is_long).then(title.str.head(MAX_TITLE_LENGTH - 1) + "…").otherwise(title)
    name = pl.when(title.is_null() | title.is_duplicated()).then(question).otherwise(title)
    return dict(tournament.questions.select(question, name=pl.format("“{}”", name)).iter_rows())


def _split_effect(effect: float, is_ratio: bool) -> tuple[str, str]:
    """Return the amount and the direction of `effect`."""
    direction = "lower" if effect < int(is_ratio) else "higher"
    if not is_ratio:
        return format_number(abs(effect), 2), direction
    if effect >= 2:
        return format_number(effect, 2), "times as high"
    change = abs(effect - 1)
    if effect < 0.005:
        return "over 99%", direction
    return f"{change:.1%}" if change < 0.01 else f"{change:.0%}", direction


def format_correlation(correlation: float) -> str:
    """Return two decimals, or one significant digit where those would show an interval's end as zero."""
    return (
        format_number(correlation, 1) if 1e-4 <= abs(correlation) < 0.005 else f"{correlation:z.2f}".replace("-", "−")
    )


def format_effect(claim: Claim) -> str:
    """Return "26% lower", "2.4 times as high" or "0.021 higher"."""
    return " ".join(_split_effect(claim.effect, claim.is_ratio))


def format_range(claim: Claim) -> str:
    """Return "15% to 36% lower", "4% lower to 9% higher" or, for a correlation, "0.12 to 0.45"."""
    assert claim.lower is not None and claim.upper is not None
    if claim.unit == "correlation":
        return f"{format_correlation(claim.lower)} to {format_correlation(claim.upper)}"
    first, second = (_split_effect(end, claim.is_ratio) for end in (claim.lower, claim.upper))
    if second[1] == "lower":
        first, second = second, first
    return f"{first[0] if first[1] == second[1] else ' '.join(first)} to {' '.join(second)}"


def format_interval(claim: Claim) -> str:
    return f"{format_level(claim.confidence_level)} interval: {format_range(claim)}"


def format_estimate(claim: Claim) -> str:
    """Return "26% lower (95% interval: 15% to 36% lower)"."""
    return f"{format_effect(claim)} ({format_interval(claim)})"


def is_uninformative(claim: Claim) -> bool:
    """Return whether `claim` has no interval, or one that includes no effect and is too wide to state."""
    if claim.lower is None or claim.upper is None:
        return True
    is_wide = claim.upper > MAX_INTERVAL_RATIO * claim.lower if claim.is_ratio else claim.upper - claim.lower > 1
    return is_wide and not claim.excludes_null and claim.unit != "correlation"


def format_comparison(claim: Claim, loss: str, subject: str, other: str, scope: str = "", gap: str = "a gap") -> str:
    """Compare the `loss` of `subject` with that of `other`. `scope` is such as "on these 12 questions"."""
    scope = f" {scope}" if scope else ""
    if is_uninformative(claim):
        return f"there is too little data to compare {subject} with {other}{scope}."
    if not claim.excludes_null:
        possible = f"against {other}, the {loss} of {subject} could be {format_range(claim)}"
        return f"there is no clear evidence of {gap}{scope}: {possible}."
    conjunction = "as" if claim.is_ratio and claim.effect >= 2 else "than"
    observed = f"the {loss} of {subject} was {format_effect(claim)} {conjunction} that of {other}{scope}"
    qualification = "" if claim.clear else ", but among several comparisons that may be chance"
    return f"{observed} ({format_interval(claim)}){qualification}."


def format_generalization(these: Claim, general: Claim | None, loss: str) -> list[str]:
    """Return what `general` adds to the claim about these questions. It adds nothing unless that one is clear."""
    if not these.clear:
        return []
    if general is None or is_uninformative(general):
        return ["there are too few questions or rounds to say whether this gap would show on new ones."]
    where = (
        "in further rounds of these questions" if general.sampling_unit == "rounds" else "on new questions like these"
    )
    if general.clear:
        return [f"{where}, expect this gap too, with {add_article(loss)} {format_estimate(general)}."]
    qualification = f"the {loss} could be {format_range(general)}"
    if general.excludes_null:
        qualification = "among several comparisons, it may be chance"
    return [f"whether this gap would show {where} is not settled: {qualification}."]


def format_association(claim: Claim, positive: str, negative: str) -> str:
    """Return the clause `positive` or `negative` for a clear correlation, or else that neither is shown."""
    if is_uninformative(claim):
        return f"there is too little data to tell whether {positive}."
    detail = f"rank correlation {format_correlation(claim.effect)}, {format_interval(claim)}"
    if not claim.clear:
        return f"there is no clear evidence that {positive} ({detail})."
    return f"{negative if claim.is_negative else positive} ({detail})."
