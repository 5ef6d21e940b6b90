"""The 18 reference models of the Forecasting Collaborative, on tables built from its published files."""

import numpy as np
import polars as pl

col = pl.col

# name: (table, factor for the means, factor and grouping for the contrasts)
MODELS = {
    "cohort_by_domain": ("everyone", None, ("cohort", "domain")),
    "cohort_additive": ("everyone", "cohort", None),
    "domain_round1": ("round1", "domain", None),
    "domain_round2": ("round2", "domain", None),
    "rounds": ("both", "round", None),
    "halves": ("halves", "half", None),
    "same_months": ("same_months", "round", None),
    "method_round1": ("round1", "method", None),
    "method_round2": ("round2", "method", None),
    "data_round1": ("round1", None, None),
    "data_round2": ("round2", None, None),
    "data_by_domain_round1": ("round1", None, ("uses_data", "domain")),
    "data_by_domain_round2": ("round2", None, ("uses_data", "domain")),
    "approach_and_lay": ("everyone", None, ("approach",)),
    "covariates": ("both", None, None),
    "updating": ("round2", None, ("update",)),
    "update_reasons": ("round2", None, None),
    "right_reasons": ("round1", None, None),
}


def build_tables(directory):
    def read_csv(name):
        return pl.read_csv(directory / name, null_values="NA", infer_schema_length=None)

    history, rows = read_csv("historical_data.csv"), read_csv("dat_for_analyses.csv").drop_nulls("isExpert")
    truth = history.filter(col("Month") > 0)
    errors = np.abs(
        rows.select(f"Month.{month}" for month in range(1, 13)).to_numpy()
        - np.array([truth[domain].to_numpy() for domain in rows["domain"]])
    )

    def compute_mase(first, last, scale_through):
        visible_history = history.filter(col("Month") <= scale_through)
        scales = {domain: visible_history[domain].diff().abs().mean() for domain in rows["domain"].unique()}
        error = np.ma.masked_invalid(errors[:, first - 1 : last]).mean(axis=1).filled(np.nan)
        return pl.Series(error) / rows["domain"].replace_strict(scales)

    def choose_value(condition, yes, no):
        return (
            pl.when(condition)
            .then(pl.lit(yes) if isinstance(yes, str) else yes)
            .otherwise(pl.lit(no) if isinstance(no, str) else no)
        )

    def to_indicator(condition):
        return condition.fill_null(False).cast(pl.Int8)

    expert, uses_data = col("isExpert") == 1, choose_value(col("Method.code") == "Intuition/Theory", "no", "yes")
    rows = rows.with_columns(
        mase=compute_mase(1, 12, 0),
        early=compute_mase(1, 6, 0),
        late=compute_mase(7, 12, 0),
        second=compute_mase(7, 12, 6),
        round=pl.lit("first"),
        cohort=choose_value(expert, "scientist", "lay").cast(pl.Enum(["scientist", "lay"])),
        method=col("Method.code"),
        uses_data=uses_data,
        approach=choose_value(expert, "data_" + uses_data, "lay").cast(pl.Enum(["lay", "data_no", "data_yes"])),
        update=choose_value(
            col("TournamentStart") == "November", "new", choose_value(col("revised") == 1, "updated", "carried")
        ),
        covid=to_indicator(col("covidcondyn") == 1),
        complexity=col("Method.complex").fill_null(1),
        data_science=to_indicator(col("team_discipline.coded") == 3),
        social=to_indicator(col("team_discipline.coded").is_in([1, 2])),
        multi=to_indicator(col("multi_dis.factor") == "Multi domain expertise"),
        published=(col("pub") == 1).cast(pl.Int8),
    )
    domain_count = pl.len().over("team_name").alias("n_domains")
    everyone = rows.filter(col("phase") == 1)
    round1 = everyone.filter(expert).with_columns(domain_count)
    round2 = rows.filter(expert, ~((col("phase") == 1) & (col("revised") == 1)))
    round2 = round2.with_columns(domain_count, mase="second", round=pl.lit("second"))
    halves = [
        round1.with_columns(mase=part, half=pl.lit(half)) for part, half in (("early", "first"), ("late", "last"))
    ]
    return {
        "everyone": everyone,
        "round1": round1,
        "round2": round2,
        "both": pl.concat([round1, round2]),
        "halves": pl.concat(halves),
        "same_months": pl.concat([round1.with_columns(mase="late"), round2]).filter(TournamentStart="May"),
    }
