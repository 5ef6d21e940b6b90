"""Estimates for each question: its mean loss, and the gaps between groups on it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from forescore import stats
from forescore.errors import InsufficientDataError
from forescore.findings.attributes import Groups
from forescore.findings.estimators.intervals import (
    MIN_FORECASTERS,
    TEstimate,
    combine_estimates,
    compute_bounded_mean_interval,
)
from forescore.findings.estimators.models import MAX_FIXED_EFFECT_LEVELS, build_fixed_term, fit_model, record_model
from forescore.findings.finding import Evidence
from forescore.findings.frame import ModelFrame, center_within_cells, split_rounds
from forescore.stats.intervals import ZERO_TOLERANCE
from forescore.stats.multiplicity import compute_critical_t
from forescore.stats.simple import compute_two_sided_p

ALL_ROUNDS = "all"
MAX_INTERACTION_LEVELS = 150  # questions times groups in one model
MAX_MODELLED_QUESTIONS = 500
_PAIR_KEY = ("question", "level", "versus")
_TEST_COLUMNS = (
    "n_level", "n_versus", "estimate", "se", "df", "t", "p", "p_adjusted", "d", "d_lower", "d_upper", "bayes_factor",
)  # fmt: skip


@dataclass(frozen=True)
class QuestionLeads:
    """Per level of `groups`, the questions on which it is clearly ahead, of the `question_count` that were tested."""

    groups: Groups
    questions: dict[str, list[str]]
    question_count: int


def compare_on_each_question(
    evidence: Evidence, frame: ModelFrame, groups: Groups, name: str, versus: str | None = None
) -> pl.DataFrame:
    """Return a row per question and pair of groups. `p_adjusted` and the intervals of `d` allow for all rows.

    Ratios are compared in one model. The variance of probability scores differs far more between questions, so each
    question then has its own t test.
    """
    rows, inflation = groups.rows, 1.0
    if rows["cell"].n_unique() > rows["question"].n_unique():
        # Centring removes part of the variance, which `inflation` restores.
        sizes = rows.select(pl.len().over("cell")).to_series().to_numpy()
        rows, inflation = center_within_cells(rows), float(np.sqrt((sizes / np.maximum(sizes - 1, 1)).mean()))
    if rows.select("question", "forecaster", "group").n_unique() < rows.height:
        rows = rows.group_by("question", "forecaster", "group", maintain_order=True).agg(pl.col("y").mean())
    rows = frame.set_response(rows, pl.col("y"))
    pairs = _list_question_pairs(rows, versus)
    if pairs.is_empty():
        raise InsufficientDataError(f"questions that were answered with more than one value of {groups.name}")
    question_count = rows["question"].n_unique()
    if frame.is_ratio and 1 < question_count <= MAX_INTERACTION_LEVELS / len(groups.levels):
        terms = [build_fixed_term("question"), build_fixed_term("group"), build_fixed_term("question", "group")]
        model = fit_model(frame, rows, terms, {"group": groups.name})
        record_model(evidence, name, model)
        tests = model.fitted.contrasts(
            "group", "question", versus=versus, adjust=frame.adjust, simultaneous=True, level=frame.level
        )
        tests = pairs.select(_PAIR_KEY).join(tests, _PAIR_KEY, maintain_order="left")
    else:
        tests = pairs.select(_PAIR_KEY).hstack(_run_t_tests(frame, pairs))
    counts = pairs.select("n", "n_versus").to_numpy().T
    variances = pairs.select(pl.col("variance") / pl.col("n"), pl.col("variance_versus") / pl.col("n_versus"))
    welch = compute_welch_estimate((pairs["mean"] - pairs["mean_versus"]).to_numpy(), variances.to_numpy().T, counts)
    welch = replace(welch, se=np.where(counts.min(axis=0) >= MIN_FORECASTERS, welch.se * inflation, np.nan))
    effects = combine_estimates([TEstimate.from_table(tests), welch], frame.level, frame.unit, frame.adjust)
    return tests.select(*_PAIR_KEY, *effects, *_TEST_COLUMNS)


def compute_welch_estimate(gap: np.ndarray | float, variances: np.ndarray, counts: np.ndarray) -> TEstimate:
    """`variances` are those of the two means whose difference is `gap`, and `counts` their sample sizes."""
    with np.errstate(all="ignore"):
        total = variances.sum(axis=0)
        return TEstimate(gap, np.sqrt(total), total**2 / (variances**2 / (counts - 1)).sum(axis=0))


def _list_question_pairs(rows: pl.DataFrame, versus: str | None) -> pl.DataFrame:
    y = pl.col("y")
    cells = rows.group_by("question", "group").agg(n=pl.len().cast(pl.Int64), mean=y.mean(), variance=y.var())
    is_pair = pl.col("group_versus") < pl.col("group")
    if versus is not None:
        is_pair = (pl.col("group_versus") == versus) & (pl.col("group") != versus)
    pairs = cells.join(cells, "question", suffix="_versus").filter(is_pair).sort("question", "group_versus", "group")
    return pairs.rename({"group": "level", "group_versus": "versus"}).cast(dict.fromkeys(_PAIR_KEY, pl.String))


def _run_t_tests(frame: ModelFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    first_count, second_count = pairs["n"].to_numpy(), pairs["n_versus"].to_numpy()
    first_variance, second_variance = (pairs[name].fill_null(0).to_numpy() for name in ("variance", "variance_versus"))
    gap = (pairs["mean"] - pairs["mean_versus"]).to_numpy()
    df = np.where(first_count + second_count > 2, first_count + second_count - 2, np.nan)
    sd = np.sqrt(((first_count - 1) * first_variance + (second_count - 1) * second_variance) / df)
    sd = np.where(sd > ZERO_TOLERANCE, sd, np.nan)
    effective_count = first_count * second_count / (first_count + second_count)
    d = gap / sd
    t = d * np.sqrt(effective_count)
    p = compute_two_sided_p(t, df)
    margin = compute_critical_t(df, 1 - (1 - frame.level) / len(gap)) * np.sqrt(1 / effective_count + d**2 / (2 * df))
    columns = [first_count, second_count, gap, sd / np.sqrt(effective_count), df, t, p, stats.adjust(p, frame.adjust)]
    columns += [d, d - margin, d + margin, stats.bayes_factor(t, df, effective_count)]
    return pl.DataFrame(dict(zip(_TEST_COLUMNS, columns, strict=True)), nan_to_null=True)


def compare_on_each_round_question(evidence: Evidence, frame: ModelFrame, groups: Groups) -> QuestionLeads | None:
    """Add the table `questions`: for each round or, if there are many, for all rounds together."""
    tables = []
    for round, rows in (split_rounds(groups.rows) or {ALL_ROUNDS: groups.rows}).items():
        name = "by question" if round == ALL_ROUNDS else f"round {round}, by question"
        with evidence.try_part(f"the comparison {name}" if round == ALL_ROUNDS else f"each question of round {round}"):
            table = compare_on_each_question(evidence, frame, replace(groups, rows=rows), name)
            tables.append(table.select(pl.lit(round).alias("round"), pl.all()))
    if not tables:
        return None
    # One sentence reads all rounds, so they share its risk of a false claim.
    is_clear = (pl.col("p_robust") < (1 - frame.level) / len(tables)).fill_null(False)
    evidence.add_rows("questions", table := pl.concat(tables).with_columns(clear=is_clear))
    return find_question_leads(groups, table)


def find_question_leads(groups: Groups, table: pl.DataFrame) -> QuestionLeads | None:
    """Summarise a table of `compare_on_each_question`, unless it tests fewer than two questions."""
    question_count = table.drop_nulls("p_robust")["question"].n_unique()
    if question_count < 2:
        return None
    leader = pl.when(pl.col("estimate") < 0).then("level").otherwise("versus")
    leads = table.filter("clear").group_by(leader=leader, maintain_order=True)
    questions = leads.agg(pl.col("question").unique(maintain_order=True))
    return QuestionLeads(groups, dict(questions.iter_rows()), question_count)


def estimate_question_means(evidence: Evidence, frame: ModelFrame, across_rounds: bool = False) -> pl.DataFrame:
    """Return the entrants' mean loss per round_question, which is a geometric mean for ratios.

    The intervals of each round hold at once or, with `across_rounds`, those of all rounds.
    """
    rows = frame.entries
    means = summarize_losses(frame, rows, ["round_question", "round", "question"])
    family_sizes = means.select(pl.len() if across_rounds else pl.len().over("round")).to_series().to_numpy()
    means = add_mean_intervals(frame, means, family_sizes)
    rounds = split_rounds(rows) if frame.is_ratio else {}
    parts = [
        _adjust_for_forecasters(evidence, frame, round_rows, means.filter(round=round), means.height * across_rounds)
        for round, round_rows in rounds.items()
    ]
    return pl.concat(parts) if parts else means


def summarize_losses(frame: ModelFrame, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Return per value of `keys`, which include `question`, the mean `y` of `rows` and its standard error `se`."""
    y, count = pl.col("y"), pl.col("n")
    summary = rows.group_by(keys).agg(
        n=pl.len(),
        y=y.mean(),
        variance=y.var(),
        maximum=y.max(),
        median=pl.col("loss").median(),
        skewness=y.skew().abs().fill_nan(0),
    )
    summary = summary.sort(keys).with_columns(pl.when(count >= MIN_FORECASTERS).then("variance"))
    # Simultaneous intervals reach into the tails, so the Cornish-Fisher factor for skewness is taken at t = 3.
    return summary.with_columns(
        se=(pl.col("variance") / count).sqrt() * (1 + 19 / 18 * pl.col("skewness") / count.sqrt())
    )


def add_mean_intervals(frame: ModelFrame, summary: pl.DataFrame, family_sizes: np.ndarray | int) -> pl.DataFrame:
    """Add the loss's `mean`, `lower` and `upper` to a table of `summarize_losses`, by Bonferroni's method."""
    count, y, variance, maximum, se = summary.select("n", "y", "variance", "maximum", "se").to_numpy().T
    sizes = np.broadcast_to(family_sizes, count.shape)
    lower, upper = np.full((2, len(count)), np.nan)
    is_choice = frame.tournament.questions["kind"].gather(summary["question"].to_physical()).to_numpy() == "choice"
    for size in np.unique(sizes):
        selected, level = sizes == size, 1 - (1 - frame.level) / size
        if frame.is_ratio:
            half_width = compute_critical_t(np.maximum(count[selected] - 1, 1), level) * se[selected]
            ends = [y[selected] - half_width, y[selected] + half_width]
        else:
            bound = np.maximum(maximum, 1 + is_choice)[selected]
            ends = compute_bounded_mean_interval(count[selected], y[selected], variance[selected], bound, level)
        lower[selected], upper[selected] = ends
    return _set_mean_columns(frame, summary, y, lower, upper)


def _set_mean_columns(
    frame: ModelFrame, summary: pl.DataFrame, y: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> pl.DataFrame:
    is_informative = (upper - lower > ZERO_TOLERANCE) & (upper - lower < np.log(1e12))
    values = {
        "mean": y,
        "lower": np.where(is_informative, lower, np.nan),
        "upper": np.where(is_informative, upper, np.nan),
    }
    columns = (pl.Series(name, frame.invert_transform(each), nan_to_null=True) for name, each in values.items())
    return summary.with_columns(*columns, y=y)


def _adjust_for_forecasters(
    evidence: Evidence, frame: ModelFrame, rows: pl.DataFrame, means: pl.DataFrame, family_size: int
) -> pl.DataFrame:
    """Replace one round's plain means by those of a model that allows for who answered each question."""
    if not 1 < means.height <= MAX_MODELLED_QUESTIONS:
        return means
    name = f"round {rows['round'][0]}"
    with evidence.try_part(f"the model of {name}"):
        model = fit_model(frame, rows, [build_fixed_term("question")])
        record_model(evidence, name, model)
        is_simultaneous = means.height <= MAX_FIXED_EFFECT_LEVELS and not family_size
        level = frame.level if is_simultaneous else 1 - (1 - frame.level) / (family_size or means.height)
        fitted = model.fitted.means("question", simultaneous=is_simultaneous, level=level)
        y = fitted["estimate"].to_numpy()
        half_width = np.maximum((means["upper"] / means["mean"]).log().to_numpy(), fitted["upper"].to_numpy() - y)
        se = pl.Series("se", np.maximum(means["se"].to_numpy(), fitted["se"].to_numpy()), nan_to_null=True)
        return _set_mean_columns(frame, means.with_columns(se), y, y - half_width, y + half_width)
    return means
