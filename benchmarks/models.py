"""Mixed models beside R's lme4, lmerTest, emmeans and car, and one model on a million rows.

    python benchmarks/models.py [--quick]

It needs R with those packages, and the real data in ../shared. R's script for all 18 models takes
about two minutes; --quick leaves it out.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
sys.path.insert(0, str(ROOT))

import numpy as np  # noqa: E402
import polars as pl  # noqa: E402

from forescore import stats  # noqa: E402
from tests.stats import collaborative  # noqa: E402

COHORTS = "log(mase) ~ domain * cohort + (1 | ResponseId)"
CROSSED = "brier ~ superforecaster + (1 | forecaster) + (1 | question)"
R_COHORTS = f"""
m <- lme4::lmer({COHORTS}, d, contrasts = list(domain = contr.sum, cohort = contr.sum))
rbind(contrast(emmeans(m, ~ cohort | domain, data = d), "revpairwise"), adjust = "fdr") |> summary()
Anova(m, type = 3, test.statistic = "F")["cohort", "Df.res"]"""
R_CROSSED = f"m <- lmer({CROSSED}, d); summary(m); anova(m)$DenDF"


def measure_min_time(job, run_count):
    """Return the shortest time of `run_count` calls of `job`, and its result."""
    times = []
    for _ in range(run_count):
        start = perf_counter()
        result = job()
        times.append(perf_counter() - start)
    return min(times), result


def run_process(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def measure_against_r(table, python_job, r_job, run_count, directory):
    """Return Forescore's and R's seconds, with data loaded. Each job returns a df, on which they must agree."""
    table.write_csv(directory / "d.csv")
    script = f"""
        suppressMessages({{library(lmerTest); library(emmeans); library(car)}})
        d <- read.csv(commandArgs(TRUE))
        job <- function() {{ {r_job} }}
        times <- sapply(1:{run_count}, function(i) system.time(result <<- job())[["elapsed"]])
        cat(min(times), result)"""
    (directory / "job.R").write_text(script)
    r_seconds, r_df = map(float, run_process("Rscript", directory / "job.R", directory / "d.csv").split())
    seconds, df = measure_min_time(lambda: python_job(table), 3 * run_count)
    np.testing.assert_allclose(df, r_df, rtol=1e-3)
    return seconds, r_seconds


def fit_cohorts(table):
    model = stats.fit(COHORTS, table)
    model.contrasts("cohort", by="domain", adjust="benjamini-hochberg")
    return model.anova()["df2"][1]


def fit_crossed(table):
    model = stats.fit(CROSSED, table, df="satterthwaite")
    model.coefficients()
    return model.anova()["df2"][0]


def load_acx_scores():
    import forescore
    from forescore.formats.wide import import_wide

    tournament = import_wide(SHARED / "data" / "acx-2023", percent=True)
    scores = tournament.with_attributes(forescore.score(tournament).filter("counts"))
    return scores.select("forecaster", "question", "brier", superforecaster="Superforecaster").drop_nulls()


def fit_all_models():
    """Compute every table of the 18 models from the published files."""
    tables = collaborative.build_tables(SHARED / "data" / "collaborative")
    reference = json.loads((SHARED / "reference" / "collaborative.json").read_text())["models"]
    for name, (table, means, compared) in collaborative.MODELS.items():
        model = stats.fit(reference[name]["formula"], tables[table])
        results = [model.coefficients(), model.anova()]
        results += [model.means(means, simultaneous=True)] if means else []
        results += [model.contrasts(*compared, adjust="benjamini-hochberg", simultaneous=True)] if compared else []
        print(model.get_statistics(), *(table.write_json() for table in results))


def measure_million_rows():
    """Simulated: each of 20,000 forecasters answers about 50 of 500 questions."""
    rng = np.random.default_rng(0)
    forecaster, question = np.divmod(rng.choice(20_000 * 500, 1_000_000, replace=False), 500)
    expert = forecaster % 10 == 0
    y = rng.normal(0, 0.3, 20_000)[forecaster] + rng.normal(0, 0.8, 500)[question] - 0.2 * expert
    table = pl.DataFrame({"y": rng.normal(y), "expert": expert, "forecaster": forecaster, "question": question})
    table = table.cast({"forecaster": pl.String, "question": pl.String})

    def fit_model():
        model = stats.fit("y ~ expert + (1 | forecaster) + (1 | question)", table)
        return model.coefficients(), model.anova(), model.effects("forecaster")

    seconds, _ = measure_min_time(fit_model, 1)
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)


def main():
    seconds, gigabytes = map(float, run_process(sys.executable, __file__, "--million").split())
    data = SHARED / "data" / "collaborative"
    with TemporaryDirectory() as scratch:
        directory = Path(scratch)
        everyone = collaborative.build_tables(data)["everyone"].select("mase", "domain", "cohort", "ResponseId")
        rows = {
            "Cohort by domain, with tests and contrasts": measure_against_r(
                everyone, fit_cohorts, R_COHORTS, 3, directory
            ),
            "ACX, forecasters crossed with questions": measure_against_r(
                load_acx_scores(), fit_crossed, R_CROSSED, 2, directory
            ),
        }
        python_seconds, _ = measure_min_time(lambda: run_process(sys.executable, __file__, "--all-models"), 3)
        script = ("Rscript", SHARED / "reference" / "collaborative.R", data, directory / "r.json")
        r_seconds = np.nan if "--quick" in sys.argv else measure_min_time(lambda: run_process(*script), 1)[0]
        rows["All 18 Collaborative models, whole process"] = python_seconds, r_seconds
    print("| Job | Forescore (s) | R (s) | Times faster |\n|---|---:|---:|---:|")
    for job, (python_seconds, r_seconds) in rows.items():
        print(f"| {job} | {python_seconds:.3g} | {r_seconds:.3g} | {r_seconds / python_seconds:.0f} |")
    print(
        f"\nA million simulated rows, 20,000 forecasters crossed with 500 questions, with Kenward-Roger tests "
        f"and every forecaster's skill: {seconds:.1f} s, in a process that peaks at {gigabytes:.2f} GB."
    )


if __name__ == "__main__":
    {"--million": measure_million_rows, "--all-models": fit_all_models}.get(sys.argv[-1], main)()
