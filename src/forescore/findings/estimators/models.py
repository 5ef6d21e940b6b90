"""The mixed models of the findings: their terms, their fit and their record."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from forescore import stats
from forescore.errors import InsufficientDataError
from forescore.findings.finding import Evidence
from forescore.findings.frame import ModelFrame

MAX_FIXED_EFFECT_LEVELS = 100
MIN_RANDOM_EFFECT_LEVELS = 5
# The cost of crossed intercepts is cubic in the levels of all groupings but the largest.
MAX_CROSSED_LEVELS = 500


@dataclass(frozen=True)
class Term:
    """A fixed effect, or a random intercept, of the interaction of `columns`."""

    columns: tuple[str, ...]
    is_random: bool = False

    def format_term(self, names: Mapping[str, str]) -> str:
        text = ":".join(names.get(column, column) for column in self.columns)
        return f"(1 | {text})" if self.is_random else text


@dataclass(frozen=True)
class NamedModel:
    """A fitted model, with the tournament's `names` for the frame's columns and the `formula` in those names."""

    fitted: stats.MixedModel
    formula: str
    names: Mapping[str, str]


def build_fixed_term(*columns: str) -> Term:
    return Term(columns)


def build_random_term(*columns: str) -> Term:
    return Term(columns, is_random=True)


def get_cell_column(rows: pl.DataFrame) -> str:
    """Return `question` if that is what the cells of `rows` are, so that formulas use the plainer name."""
    cell_count = rows["cell"].n_unique()
    return "question" if cell_count == rows["question"].n_unique() else "cell"


def list_control_terms(frame: ModelFrame, rows: pl.DataFrame) -> list[Term]:
    """Return the term that controls for the difficulty of each cell, if there are several."""
    column, level_count = get_cell_column(rows), rows["cell"].n_unique()
    if level_count > MAX_FIXED_EFFECT_LEVELS or (not frame.is_ratio and level_count >= MIN_RANDOM_EFFECT_LEVELS):
        return [build_random_term(column)]
    return [build_fixed_term("factor(cell)" if column == "cell" else column)] if level_count > 1 else []


@contextmanager
def translate_fit_errors() -> Iterator[None]:
    """Replace the error of a fit, whose advice is about a formula that the user did not write."""
    try:
        yield
    except InsufficientDataError as error:
        raise InsufficientDataError("more scores, or scores that vary more") from error


def fit_model(
    frame: ModelFrame, rows: pl.DataFrame, terms: Sequence[Term], names: Mapping[str, str] | None = None
) -> NamedModel:
    """Fit `terms` and an intercept per forecaster. `names` has the labels to show for columns of `rows`."""
    forecaster_count = rows["forecaster"].n_unique()
    level_counts = [rows.select(term.columns).n_unique() for term in terms if term.is_random]
    # Past the limit, errors clustered by forecaster stand in for the forecaster's intercept.
    if 1 < forecaster_count < rows.height and min(forecaster_count, max(level_counts, default=0)) <= MAX_CROSSED_LEVELS:
        terms = [*terms, build_random_term("forecaster")]
    is_round_question = "cell" in rows and rows["cell"].equals(rows["round_question"], check_names=False)
    cell_name = "round:question" if is_round_question else "task"
    names = {"loss": frame.metric, "cell": cell_name, "factor(cell)": cell_name, **(names or {})}

    def format_formula(labels: Mapping[str, str]) -> str:
        loss = labels.get("loss", "loss")
        predictors = " + ".join(term.format_term(labels) for term in terms)
        return f"{f'log({loss})' if frame.is_ratio else loss} ~ {predictors or '1'}"

    with translate_fit_errors():
        return NamedModel(stats.fit(format_formula({}), rows), format_formula(names), names)


def record_model(evidence: Evidence, name: str, model: NamedModel) -> None:
    """Add the model to `evidence.models`, and its type III tests to the table `tests`."""
    fitted, tests = model.fitted, model.fitted.anova()
    terms = [model.names.get(term) or Term(tuple(term.split(":"))).format_term(model.names) for term in tests["term"]]
    evidence.models[name] = fitted
    evidence.add_rows(
        "tests",
        tests.select(
            pl.lit(name).alias("model"),
            pl.Series("term", terms, pl.String),
            pl.exclude("term"),
            n=fitted.n,
            forecasters=pl.lit(fitted.groups.get("forecaster"), pl.Int32),
            r2=fitted.r2_marginal,
            formula=pl.lit(model.formula),
        ),
    )
