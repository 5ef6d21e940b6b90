"""Each published result beside ours, as rows of (label, published figures, our values)."""

import tomllib
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import forescore
from forescore import stats
from forescore.benchmarks.simulated import SeriesHistory, draw_random_walk

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())


class Results:
    def __init__(self, tournament):
        self.tournament, self.titles = tournament, dict(tournament.questions.select("question", "title").iter_rows())
        self.get_finding = cache(
            lambda name, by=None, **options: forescore.compare(tournament, by, finding=name, **options)
        )
        self.scores = tournament.with_attributes(forescore.score(tournament)).filter("counts")

    def replace_rules(self, modify_rules):
        rules = self.tournament.rules.dump_non_defaults()
        modify_rules(rules)
        return self.tournament.replace(rules=rules)

    def get_f_test(self, name, by, model, term):
        """F, its two degrees of freedom, and the model's marginal R2."""
        return (
            self.get_finding(name, by)
            .tables["tests"]
            .filter(model=model, term=term)
            .select("F", "df1", "df2", "r2")
            .row(0)
        )

    def list_question_rows(self, published, table, *columns):
        return [
            (self.titles[q], text, table.filter(question=q).select(columns).row(0)) for q, text in published.items()
        ]

    def list_participants_rows(self):
        finding = self.get_finding("participants")
        rounds, attributes = (finding.tables[name].filter(role="entrants") for name in ("rounds", "attributes"))
        rows = [
            ("Teams", "86 120", rounds["forecasters"]),
            ("Entries", "359 546", rounds["entries"]),
            ("People", "135 190", attributes.filter(attribute="team_size")["total"]),
            (
                "Questions per team: mean, SD",
                "4.17 3.78 4.55 3.88",
                np.ravel(rounds.select("questions_each", "questions_sd")),
            ),
        ]
        for label, name, text in [
            ("Team size", "team_size", "1.57 1.12 1.58 1.10"),
            ("% without a doctorate", "no_doctorate_percent", "21.79 39.58 25.59 41.88"),
            ("% outside the US", "outside_us_percent", "59.69 47.61 59.72 47.82"),
            ("% not male", "not_male_percent", "19.76 36.36 21.78 37.48"),
        ]:
            rows.append((f"{label}: mean, SD", text, np.ravel(attributes.filter(attribute=name).select("mean", "sd"))))
        rows.append(("% of teams that updated", "44", [100 * rounds["updaters"][1] / rounds["forecasters"][0]]))
        questions = finding.tables["questions"].filter(role="entrants")
        for question, text in PUBLISHED["table_s1"].items():
            shares = np.ravel(questions.filter(question=question).select("answered_by", "share_published"))
            rows.append((f"{self.titles[question]}: % forecast, % published", text, 100 * shares))
        return rows

    def list_cohorts_rows(self):
        finding, full = self.get_finding("cohorts", "cohort"), "round 1, by question"
        first = finding.tables["questions"].filter(question="eafric")
        means = self.scores.group_by("round", "cohort").agg(pl.col("correlation").mean()).sort("round", "cohort")
        metric = finding.tables["metrics"].filter(metric="correlation").select(pl.col("t") ** 2, "df").row(0)
        teams = self.get_finding("cohorts", "uses_data", round=1)
        related = teams.tables["relations"].filter(metric="correlation")["correlation"]
        return [
            ("Cohort, in the full model: F", "0.88", self.get_f_test("cohorts", "cohort", full, "cohort")[:1]),
            ("The same F, against t² for the first question alone", "0.88", first["t"] ** 2),
            (
                "Cohort × question: F, df",
                "2.00 11 1304",
                self.get_f_test("cohorts", "cohort", full, "question:cohort")[:3],
            ),
            (
                "Cohort, without the interaction: F, df",
                "17.67 1 628",
                self.get_f_test("cohorts", "cohort", "overall", "cohort")[:3],
            ),
            (
                "Mean correlation with the truth: lay; teams in rounds 1, 2",
                ".06 .05 .07",
                means["correlation"],
            ),
            ("Cohort, on that correlation: F", "0.84", metric[:1]),
            ("That correlation against MASE, among teams in round 1", "-.14", related),
        ]

    def list_table_1_rows(self):
        table = self.get_finding("cohorts", "cohort").tables["questions"]
        return self.list_question_rows(
            PUBLISHED["table_1"],
            table,
            -pl.col("t"),
            "df",
            "p_adjusted",
            -pl.col("d"),
            -pl.col("d_upper"),
            -pl.col("d_lower"),
            "bayes_factor",
        )

    def list_benchmarks_rows(self):
        tournament = self.replace_rules(lambda rules: rules["analysis"].update(benchmarks=["simulated"]))
        # As in the paper, each round is a family of tests of its reference_level.
        findings = [forescore.compare(tournament, finding="benchmarks", round=round) for round in (1, 2)]
        table, means = pl.concat(each.tables["questions"] for each in findings), self.get_finding("difficulty").table

        def count_wins(rows):
            return rows.group_by("round", maintain_order=True).agg((pl.col("upper") < 1).sum())["upper"]

        second = findings[1].claim("average")
        polar = table.filter(round="2", question="polar", benchmark="interval-regression")
        best = self.scores.filter("competing").group_by("round", "question").agg(pl.col("mase").min())
        exceedance_counts = [
            (means.filter(round=r)["lower"] > threshold).sum() for threshold in (1, 1.76) for r in "12"
        ]
        return [
            ("Questions with MASE clearly over 1, rounds 1, 2; over 1.76", "9 8 7 5", exceedance_counts),
            (
                "Questions whose winner has a MASE over 1",
                "8 1",
                [(best.filter(round=r)["mase"] > 1).sum() for r in "12"],
            ),
            ("Questions on which teams beat all three benchmarks", "1 5", count_wins(table.filter("best"))),
            ("Questions on which teams beat their average", "3 7", count_wins(table.filter(benchmark="average"))),
            (
                "Round 2, average benchmark over teams, with its interval",
                "1.43 1.26 1.62",
                [1 / second.effect, 1 / second.upper, 1 / second.lower],
            ),
            (
                "Round 2, polarisation: regression over teams",
                "0.51 0.38 0.68",
                1 / np.ravel(polar.select("ratio", "upper", "lower")),
            ),
        ]

    def list_random_walk_rows(self):
        """Round 2's random walk over the teams' MASE: from September, and from March as if that were the last month."""
        means = self.get_finding("difficulty").table.filter(round="2")
        from_september = forescore.score_benchmarks(self.tournament, "random-walk", round=2)
        rows = []
        for question, text in PUBLISHED["round_2_walk"].items():
            history_rows = self.tournament.history.filter(round="1", question=question)
            observed = self.tournament.tasks.filter(round="2", question=question)["observed"].to_numpy()
            steps = np.arange(1, len(observed) + 1)
            history = SeriesHistory.from_arrays(history_rows["horizon"].to_numpy(), history_rows["value"].to_numpy())
            paths = draw_random_walk(history, steps, 10_000, np.random.default_rng(0))
            errors = np.abs(paths - observed[:, None]).mean(axis=0)
            from_march = (
                np.exp(np.log(errors).mean())
                / self.tournament.schedule.filter(round="2", question=question)["scale"][0]
            )
            teams = means.filter(question=question)["mean"][0]
            rows.append(
                (
                    self.titles[question],
                    text,
                    from_march / teams,
                    from_september.filter(question=question)["geometric_mean"][0] / teams,
                )
            )
        return rows

    def list_table_s8_rows(self):
        tournament = self.replace_rules(lambda rules: rules["rounds"][0].update(scale_through="2020-03"))
        table = forescore.score_benchmarks(tournament, "historical-mean,resampled-history", round=1)
        table = table.group_by("question").agg(
            mean=pl.col("mase").first().log(), drawn=pl.col("geometric_mean").last().log()
        )
        return self.list_question_rows(PUBLISHED["table_s8"], table, "mean", "drawn")

    def list_difficulty_rows(self):
        finding = self.get_finding("difficulty")
        history = finding.tables["history"].filter(pl.col("feature").is_in(["sd", "mad"]))
        return [
            (
                "Question, round 1: F, df, R²",
                "41.88 11 295.69 .450",
                self.get_f_test("difficulty", None, "round 1", "question"),
            ),
            (
                "Question, round 2",
                "26.87 11 469.49 .291",
                self.get_f_test("difficulty", None, "round 2", "question"),
            ),
            (
                "Error against the history's SD and MAD, round 1",
                ".19 .20",
                history.filter(when="round 1")["correlation"],
            ),
            ("The same in round 2", ".48 .36", history.filter(when="round 2")["correlation"]),
            (
                "The same for changes between rounds",
                ".27 .28",
                history.filter(when="change from round 1")["correlation"],
            ),
            ("Early less late shift: t", "2.474", finding.tables["shift test"]["t"]),
        ]

    def list_rounds_rows(self):
        def get_means(name, model):
            return np.ravel(self.get_finding(name).tables["means"].filter(model=model).select("mean", "lower", "upper"))

        same = "same periods, each round's scale"
        return [
            ("Round: F, df, R²", "64.59 1 889.48 .063", self.get_f_test("rounds", None, "unadjusted", "round")),
            (
                "Round, with covariates: F, df",
                "90.45 1 847.79",
                self.get_f_test("rounds", None, "with covariates", "round")[:3],
            ),
            (
                "First against last six months: F, df",
                "29.36 1 621.41",
                self.get_f_test("horizons", None, "round 1", "half")[:3],
            ),
            ("Their MASE, with intervals", "3.16 2.77 3.60 2.59 2.27 2.95", get_means("horizons", "round 1")),
            (
                "Round, on the same months: F, df",
                "31.57 1 607.79",
                self.get_f_test("rounds", None, same, "round")[:3],
            ),
            ("Their MASE, with intervals", "2.54 2.23 2.90 1.99 1.74 2.27", get_means("rounds", same)),
        ]

    def list_consistency_rows(self):
        tables = self.get_finding("consistency").tables
        odd = tables["correlations"].filter(pl.col("between") == "odd and even periods", pl.col("round") != "all")
        each = tables["questions"].filter(between="one round and the next")["correlation"]
        return [
            ("Odd against even months, rounds 1, 2", ".88 .72", odd["correlation"]),
            ("Round 1 against round 2: median over questions", ".26", [each.median()]),
            ("Questions on which that link is positive", "11", [(each > 0).sum()]),
            (
                "Teams in the top five on several questions, rounds 1, 2",
                "14 17",
                tables["repeats"]["observed"][:2],
            ),
            ("Top-five places held in round 2 (as listed by name)", "6", tables["repeats"]["observed"][2:]),
        ]

    def list_approaches_rows(self):
        pairs = (
            self.get_finding("approaches", "uses_data")
            .tables["pairs"]
            .filter(model="with outsiders, unadjusted", versus="lay")
        )
        top = self.get_finding("approaches", "method").tables["top"]
        rows = [
            (f"{label}, round {r}: F, df", text, self.get_f_test("approaches", by, model.format(r), term)[:3])
            for label, by, model, term, texts in [
                ("Method", "method", "round {}", "method", ["5.47 2 149.10", "5.00 2 177.93"]),
                ("Use of data", "uses_data", "round {}", "uses_data", ["20.38 1 56.29", "8.12 1 159.11"]),
                (
                    "Use of data × question",
                    "uses_data",
                    "round {}, by question",
                    "question:uses_data",
                    ["4.57 11 278.67", "3.38 11 462.08"],
                ),
            ]
            for r, text in enumerate(texts, 1)
        ]
        return [
            *rows,
            ("Lay people against teams without data: t, df", "0.87 577", pairs.select(-pl.col("t"), "df").row(0)),
            (
                "Against teams with data: t, df, d",
                "3.11 470 0.391",
                pairs.select(-pl.col("t"), "df", -pl.col("d")).row(1),
            ),
            (
                "Top five, % data-driven, hybrid, intuitive; rounds 1, 2",
                "62 8 30 65 7 28",
                100 * top.filter(attribute="method")["share_of_top"],
            ),
            (
                "Top five, % without tournament experience",
                "78 78",
                100 * top.filter(attribute="tournament_experience", group="no")["share_of_top"],
            ),
        ]

    def list_table_s4_rows(self):
        table = self.get_finding("approaches", "uses_data", adjust="hochberg").tables["questions"]
        columns = ((-pl.col("estimate")).exp(), "df", -pl.col("t"), "p_adjusted")
        return [
            (f"Round {round}: {title}", *rest)
            for round, published in PUBLISHED["table_s4"].items()
            for title, *rest in self.list_question_rows(published, table.filter(round=round), *columns)
        ]

    def list_table_s5_rows(self):
        finding = self.get_finding("traits")
        table, model = finding.table.filter(model="ignoring rounds"), finding.models["ignoring rounds"]
        columns = (
            -pl.col("estimate"),
            "se",
            (-pl.col("estimate") * pl.col("per")).alias("a"),
            (pl.col("se") * pl.col("per")).alias("b"),
        )
        rows = [
            (name.capitalize(), text, table.filter(trait=name).select(columns).row(0))
            for name, text in PUBLISHED["table_s5"].items()
        ]
        reference_level, unstated, data, multi = (
            0,
            *(
                table.filter(trait=f"field: {name}")["estimate"][0]
                for name in ("not stated", "data science", "multidisciplinary")
            ),
        )
        return [
            *rows,
            (
                "Data science; behavioural or social; multidisciplinary",
                "0.89 1.15 1.16",
                [unstated - each for each in (data, reference_level, multi)],
            ),
            ("R², fixed and total", "0.31 0.58", [model.r2_marginal, model.r2_conditional]),
        ]

    def list_updating_rows(self):
        finding = self.get_finding("updating")
        pairs = finding.tables["pairs"].filter(model="unadjusted").with_columns(pl.col("t", "d").abs())
        reasons = finding.tables["reasons"].filter(model="reasons, unadjusted")
        side = self.get_finding("side-forecasts").table.filter(model="unadjusted")
        satterthwaite_df = self.compute_satterthwaite_df()
        return [
            ("Entries updated", "180", pairs.filter(level="updated")["n_level"][:1]),
            (
                "Updated against carried over: t, df, d",
                "6.04 94.5 0.804",
                pairs.filter(level="updated", versus="carried over").select("t", "df", "d").row(0),
            ),
            (
                "New against carried over",
                "6.30 75.9 0.816",
                pairs.filter(level="new").select("t", "df", "d").row(0),
            ),
            ("Updated against new: df, p", "77.8 .928", pairs.filter(versus="new").select("df", "p").row(0)),
            *(
                (
                    f"{name.capitalize()}: B, SE, df, p",
                    text,
                    reasons.filter(trait=name).select("estimate", "se", "df", "p").row(0),
                )
                for name, text in PUBLISHED["table_s6"].items()
            ),
            (
                "Side forecast of COVID-19: B, SE, df, p",
                "-0.59 0.37 14.75 .130",
                side.select("estimate", "se", "df", "p").row(0),
            ),
            ("Those four df by Satterthwaite's method", "61.5 78.7 98.2 14.75", satterthwaite_df),
        ]

    def compute_satterthwaite_df(self):
        reasons = "log(mase) ~ updated_for_data + updated_for_theory + updated_for_events + (1 | forecaster)"
        side = "log(mase) ~ question + log(side_error) + (1 | forecaster)"
        fits = [(reasons, self.scores, 3), (side, self.get_finding("side-forecasts").tables["entries"], 1)]
        return [
            df
            for formula, rows, n in fits
            for df in stats.fit(formula, rows, df="satterthwaite").coefficients()["df"][-n:]
        ]
