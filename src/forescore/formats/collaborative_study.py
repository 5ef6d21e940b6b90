"""Metadata that the Forecasting Collaborative's files lack: titles, codes, rounds and the analysis plan."""

from typing import Any

import polars as pl

_GAP_UNIT, _IAT_UNIT, _AFFECT_UNIT = "points on a scale from -6 to 6", "IAT D score", "standardised score"
_QUESTIONS = [
    ("lifesat", "Life satisfaction", "Well-being", "Cantril ladder, 0 to 10"),
    ("posaffect", "Positive affect", "Well-being", _AFFECT_UNIT),
    ("negaffect", "Negative affect", "Well-being", _AFFECT_UNIT),
    ("ideoldem", "Support for Democrats", "Politics", "% of voters"),
    ("ideolrep", "Support for Republicans", "Politics", "% of voters"),
    ("polar", "Political polarisation", "Politics", "percentage points"),
    ("eafric", "Explicit African American bias", "Prejudice", _GAP_UNIT),
    ("iafric", "Implicit African American bias", "Prejudice", _IAT_UNIT),
    ("easian", "Explicit Asian American bias", "Prejudice", _GAP_UNIT),
    ("iasian", "Implicit Asian American bias", "Prejudice", _IAT_UNIT),
    ("egend", "Explicit gender-career bias", "Prejudice", _GAP_UNIT),
    ("igend", "Implicit gender-career bias", "Prejudice", _IAT_UNIT),
    ("covid-deaths", "COVID-19 deaths in the US", "Pandemic", "deaths so far"),
    ("covid-cases", "COVID-19 cases in the US", "Pandemic", "cases so far"),
]
# Questions by their column in the file of observations, and side questions by their code.
SERIES = {row[0]: row[0] for row in _QUESTIONS[:12]} | {
    "COVID_deaths": "covid-deaths",
    "COVID_cases": "covid-cases",
}
SIDE_QUESTIONS = {1.0: "covid-deaths", 2.0: "covid-cases"}

_IS_TEAM = pl.col("isExpert") == 1
_METHODS = {
    "Data-Driven": "data-driven",
    "Intuition/Theory": "intuition or theory",
    "Hybrid": "hybrid",
    "Lay People": None,
}
_DISCIPLINES = {1: "behavioural science", 2: "social science", 3: "data science", 4: "multidisciplinary"}
_FIELDS = _DISCIPLINES | dict.fromkeys((1, 2), "behavioural or social science")
_METHOD = pl.col("Method.code").replace(_METHODS)

FORECASTERS = {
    "cohort": pl.when(_IS_TEAM).then(pl.lit("scientist")).otherwise(pl.lit("lay")),
    "discipline": pl.col("team_discipline.coded").replace_strict(_DISCIPLINES, default=None),
    "field": pl.col("team_discipline.coded").replace_strict(_FIELDS, default=None),
    "team_size": pl.col("team_size.coded"),
    "no_doctorate_percent": pl.col("team_education"),
    "not_male_percent": pl.col("team_gender"),
    "outside_us_percent": pl.col("non_US"),
    "tournament_experience": pl.col("previous_tournament.coded") == 1,
    "joined": pl.col("TournamentStart"),
}
ENTRIES = {
    "method": _METHOD,
    "stated_method": pl.col("Method").str.to_lowercase(),
    "uses_data": _METHOD.ne(_METHODS["Intuition/Theory"]),
    # As in the study's models, an uncoded method is a simple one, and no answer on COVID-19 is a no.
    "complexity": pl.col("Method.complex").fill_null(pl.when(_IS_TEAM).then(1)),
    "parameters": pl.col("parameters_coded"),
    "confidence": pl.col("confidence"),
    "expertise": pl.col("subexpert"),
    "published": pl.col("pub") == 1,
    "considered_covid": pl.col("covidcondyn").eq_missing(1),
    "counterfactual": pl.col("CounterFactual_Presence_Final") == 1,
    "update": pl.when(pl.col("round") == "1").then(None)
    .when(pl.col("TournamentStart") == "November").then(pl.lit("new"))
    .when(pl.col("revised") == 1).then(pl.lit("updated"))
    .otherwise(pl.lit("carried over")),
    "updated_for_data": pl.col("justification_dataReceived") == 1,
    "updated_for_theory": pl.col("justification_theoreticalInsight") == 1,
    "updated_for_events": pl.col("justification_externalEvent") == 1,
    "seconds": pl.col("time_upload"),
    "response": pl.col("ResponseId"),
}  # fmt: skip
SOURCE_COLUMNS = sorted(
    {name for attribute in (FORECASTERS | ENTRIES).values() for name in attribute.meta.root_names()}
    - {"round", "isExpert", "revised", "TournamentStart", "ResponseId"}
)

RULES: dict[str, Any] = {
    "name": "Forecasting Collaborative",
    "description": "Teams of scientists and lay people forecast 12 monthly indicators of US society from May 2020.",
    "source": "Data collected and coded by the Forecasting Collaborative (Grossmann and colleagues).",
    "rounds": [
        {
            "id": "1",
            "periods": ["2020-05", "2021-04"],
            "history_through": "2020-03",
            "scale_through": "2020-04",
        },
        {
            "id": "2",
            "periods": ["2020-11", "2021-04"],
            "history_through": "2020-09",
            "scale_through": "2020-10",
        },
    ],
    "standings": {"competing": {"cohort": "scientist"}},
    "analysis": {
        "compare": ["cohort"],
        "approaches": ["method", "uses_data"],
        "covariates": [
            "parameters",
            "complexity",
            "considered_covid",
            "counterfactual",
            "questions_answered",
            "field",
            "team_size",
            "no_doctorate_percent",
            "confidence",
            "expertise",
            "published",
            "tournament_experience",
        ],
        "reasons": ["updated_for_data", "updated_for_theory", "updated_for_events"],
    },
}


def build_questions() -> pl.DataFrame:
    return pl.DataFrame(_QUESTIONS, ["question", "title", "topic", "unit"], orient="row")


def build_events() -> pl.DataFrame:
    rows = [
        ("2020-03", "Pandemic declared"),
        ("2020-05", "George Floyd killed"),
        ("2020-11", "Presidential election"),
        ("2021-01", "Capitol attack and inauguration"),
    ]
    return pl.DataFrame(rows, ["period", "label"], orient="row")
