"""Monthly raked means beside R's survey package, and kappa beside psych. Whole processes, on simulated CSV files.

python benchmarks/indicators.py
"""

import io
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from models import measure_min_time, run_process

LEVELS = {"sex": 2, "age": 5, "race": 4, "education": 4, "ideology": 7}
R_JOB = """
suppressMessages(library(survey))
rows <- read.csv(commandArgs(TRUE)[1])
margins <- read.csv(commandArgs(TRUE)[2])
targets <- lapply(split(margins, margins$variable),
  function(m) setNames(m[c("level", "count")], c(m$variable[1], "Freq")))
for (part in split(rows, substr(rows$date, 1, 7))) {
  design <- rake(svydesign(~1, weights = ~1, data = part),
    lapply(names(targets), reformulate), targets, list(maxit = 100, epsilon = 1e-8))
  cat(weighted.mean(part$score, weights(design)), "")
}
"""
R_KAPPA = "cat(psych::cohen.kappa(read.csv(commandArgs(TRUE)))[[2]]$kappa)"


def measure_indicator(row_count, directory):
    rng = np.random.default_rng(row_count)
    attributes = {name: rng.binomial(size - 1, 0.45, row_count) for name, size in LEVELS.items()}
    dates = (np.datetime64("2020-01-01") + rng.integers(366, size=row_count)).astype(str)
    pl.DataFrame({"date": dates, "score": rng.normal(sum(attributes.values())).round(3), **attributes}).write_csv(
        directory / "rows.csv"
    )
    margins = [(name, level, 1000 / size) for name, size in LEVELS.items() for level in range(size)]
    pl.DataFrame(margins, ["variable", "level", "count"], orient="row").write_csv(directory / "margins.csv")
    (directory / "job.R").write_text(R_JOB)
    command = [
        sys.executable,
        "-m",
        "forescore",
        "indicator",
        directory / "rows.csv",
        "score",
        "--every",
        "month",
    ]
    seconds, series = measure_min_time(
        lambda: run_process(*command, "--margins", directory / "margins.csv", "--format", "csv"), 3
    )
    r_seconds, means = measure_min_time(
        lambda: run_process("Rscript", directory / "job.R", directory / "rows.csv", directory / "margins.csv"), 1
    )
    np.testing.assert_allclose(pl.read_csv(io.StringIO(series))["value"], np.array(means.split(), float), rtol=1e-5)
    print_row(f"`indicator`: {row_count:,} answers, 12 months, 5 margins", seconds, r_seconds)


def measure_agreement(row_count, directory):
    rng = np.random.default_rng(row_count)
    truth = rng.integers(1, 6, row_count)
    codes = {coder: (truth + rng.integers(-1, 2, row_count)).clip(1, 5) for coder in "ABC"}
    pl.DataFrame(codes).write_csv(file := directory / "codes.csv")
    seconds, table = measure_min_time(
        lambda: run_process(sys.executable, "-m", "forescore", "agreement", file, "--format", "csv"), 3
    )
    r_seconds, r_kappa = measure_min_time(lambda: run_process("Rscript", "-e", R_KAPPA, file), 3)
    np.testing.assert_allclose(pl.read_csv(io.StringIO(table))["kappa"][0], float(r_kappa), rtol=1e-5)
    print_row(f"`agreement`: {row_count:,} items, 3 coders", seconds, r_seconds)


def print_row(job, seconds, r_seconds):
    print(f"| {job} | {seconds:.3g} | {r_seconds:.3g} | {r_seconds / seconds:.1f} |")


print("| Job | Forescore (s) | R (s) | Times faster |\n|---|---:|---:|---:|")
with TemporaryDirectory() as scratch:
    for answers in (60_000, 600_000):
        measure_indicator(answers, Path(scratch))
    for items in (500, 500_000):
        measure_agreement(items, Path(scratch))
