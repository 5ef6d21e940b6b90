"""Were entrants wrong for the right reasons: does error on a side forecast go with error on the main one?"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forescore.errors import InsufficientDataError
from forescore.findings.estimators.intervals import build_claim
from forescore.findings.estimators.regression import Trait, estimate_trait_effects
from forescore.findings.finding import THESE, Claim, Evidence
from forescore.findings.frame import ModelFrame
from forescore.scoring.scales import apply_floor, compute_typical_losses
from forescore.scoring.scores import score_side_forecasts
from forescore.tournament import Tournament
from forescore.tournament.columns import ENTRY


@dataclass(frozen=True)
class SideForecastsResult:
    """The effect of `claim` is per doubling of the error on the side forecast."""

    claim: Claim
    entry_count: int
    forecaster_count: int


def analyze_side_forecasts(evidence: Evidence, frame: ModelFrame) -> SideForecastsResult:
    return regress_on_side_errors(evidence, frame, _compute_side_errors(frame.tournament))


def regress_on_side_errors(evidence: Evidence, frame: ModelFrame, errors: pl.DataFrame) -> SideForecastsResult:
    """`errors` has the positive `side_error` of each entry and `side_question`."""
    rows = frame.rows.join(errors, ENTRY, maintain_order="left_right")
    forecaster_count = rows["forecaster"].n_unique()
    trait = Trait("log side error", float(np.log(2)), forecaster_count)
    rows = rows.with_columns(pl.col("side_error").log().alias(trait.column))
    factor = "side_question" if rows["side_question"].n_unique() > 1 else None
    table, formula = estimate_trait_effects(evidence, frame, "overall", rows, [trait], factor=factor)
    if table["estimate"][0] is None:
        raise InsufficientDataError("more entrants with side forecasts that differ")
    evidence.add_rows("effect", table)
    evidence.set_main_table("effect")
    if factor is not None:
        with evidence.try_part("the model that ignores which side question was answered"):
            evidence.add_rows("effect", estimate_trait_effects(evidence, frame, "unadjusted", rows, [trait])[0])
    entries = frame.entries.join(errors, ENTRY, maintain_order="left_right")
    evidence.add_rows(
        "entries", entries.select(*ENTRY, "side_question", "side_error", pl.col("loss").alias(frame.metric))
    )
    claim = build_claim(
        frame, "side error", THESE, "twice the side error", table.row(0, named=True), rows.height, formula
    )
    return SideForecastsResult(evidence.add_claim(claim), rows["entry"].n_unique(), forecaster_count)


def _compute_side_errors(tournament: Tournament) -> pl.DataFrame:
    if tournament.side_forecasts.is_empty():
        raise InsufficientDataError("side forecasts: what each entry assumed about a driver, such as an epidemic")
    scores = tournament.encode_identifiers(tournament.get_cached(score_side_forecasts).filter("counts"))
    if "mae" not in scores or not scores["mae"].count():
        raise InsufficientDataError("outcomes for the side forecasts")
    metric = "mase" if "mase" in scores and not scores["mase"].has_nulls() else "mae"
    scores = scores.select(*ENTRY, "side_question", loss=metric).drop_nulls("loss")
    scores = scores.join(
        compute_typical_losses(scores, "side_question"), "side_question", "left", maintain_order="left"
    )
    floors = tournament.rules.standings.zero_floor * scores["typical_loss"].fill_null(1).to_numpy()
    return scores.select(*ENTRY, "side_question", side_error=apply_floor(scores["loss"].to_numpy(), floors))
