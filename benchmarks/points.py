"""Point scores beside utilsforecast, and the times that a user waits for on the real data in ../shared.

python benchmarks/points.py
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
from shapes import make_series_tables
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import forescore

DATA = Path(__file__).parents[2] / "shared" / "data"
METRICS = "mase,mae,rmse,smape"


def measure_min_time(function, prepare=lambda: None, repeats=5) -> float:
    times = []
    for _ in range(repeats):
        argument = prepare()
        start = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - start)
    return min(times)


def compare_with_utilsforecast(series: int) -> None:
    tables = make_series_tables(series, 100, 12, 10)
    names = {"question": "unique_id", "period": "ds"}
    observations = tables["observations"].rename(names | {"value": "y"})
    wide = tables["forecasts"].pivot("forecaster", index=list(names)).rename(names)
    wide = wide.join(observations, on=list(names.values()), maintain_order="left")
    history = observations.filter(pl.col("ds") < 100)
    rules = [partial(losses.mase, seasonality=1), losses.mae, losses.rmse, losses.smape]
    reference_seconds = measure_min_time(lambda _: evaluate(wide, rules, train_df=history))
    timings = {
        "a loaded tournament": measure_min_time(
            lambda tournament: forescore.score(tournament, metrics=METRICS), lambda: forescore.Tournament(**tables)
        ),
        "raw frames, validated": measure_min_time(
            lambda _: forescore.score(forescore.Tournament(**tables), metrics=METRICS)
        ),
    }
    for start, seconds in timings.items():
        job = f"Four point metrics, {series:,} series, from {start}"
        print(f"| {job} | {seconds:.2f} | {reference_seconds:.2f} | {reference_seconds / seconds:.1f} |")


def measure_command(*options: object) -> float:
    arguments = [str(Path(sys.executable).with_name("forescore")), *map(str, options)]
    return measure_min_time(lambda _: subprocess.run(arguments, check=True, capture_output=True))


def measure_real_data(directory: Path) -> None:
    collaborative = forescore.import_collaborative(DATA / "collaborative")
    saved_path = forescore.save(collaborative, directory / "fc")

    def build_scored_tournament():
        tournament = collaborative.replace()
        forescore.score(tournament)
        return tournament

    jobs = {
        "`forescore --help`": measure_command("--help"),
        "`forescore score`, Collaborative": measure_command("score", saved_path),
        "Its three simulated benchmarks, on a scored tournament": measure_min_time(
            lambda tournament: forescore.score_benchmarks(tournament, "simulated"), build_scored_tournament
        ),
    }
    for job, seconds in jobs.items():
        print(f"| {job} | {seconds:.2f} | | |")


if __name__ == "__main__":
    print("| Job | Forescore (s) | utilsforecast (s) | Times faster |\n|---|--:|--:|--:|")
    for count in (10_000, 100_000):
        compare_with_utilsforecast(count)
    with tempfile.TemporaryDirectory() as directory:
        measure_real_data(Path(directory))
