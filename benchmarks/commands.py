"""Every analysis command and API call on a small tournament, and on five shapes at two sizes ten times apart.

    python benchmarks/commands.py [JOB ...]

Each figure comes from a new process. A command is timed whole, from files to files. A call is timed on a
loaded tournament, after the same call on the small one has loaded the libraries.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

TIMEOUT = 300  # seconds


def get_formula(tournament) -> str:
    return f"{'log(mase)' if 'value' in tournament.forecasts else 'brier'} ~ cohort + (1 | forecaster) + (1 | question)"


# Each job's command line (T is the tournament) and its call.
JOBS = {
    "check": ("check T", lambda api, tournament: tournament.replace()),
    "score": ("score T -o out.parquet", lambda api, tournament: api.score(tournament)),
    "leaderboard": ("leaderboard T -o out.parquet", lambda api, tournament: api.leaderboard(tournament)),
    "per question": (
        "leaderboard T --per-question -o out.parquet",
        lambda api, tournament: api.leaderboard(tournament, per_question=True),
    ),
    "benchmarks": ("benchmarks T -o out.parquet", lambda api, tournament: api.score_benchmarks(tournament)),
    "compare": ("compare T --by cohort -o out.parquet", lambda api, tournament: api.compare(tournament, "cohort")),
    "model": ("model T FORMULA", lambda api, tournament: api.model(tournament, get_formula(tournament)).anova()),
    "aggregate": ("aggregate T -o out.parquet", lambda api, tournament: api.aggregate(tournament)),
    "crowd": ("crowd T -o out.parquet", lambda api, tournament: api.crowd_size(tournament)),
    "report": ("report T", lambda api, tournament: api.write_report(tournament)),
}


def prepare_tournaments(scratch_directory: Path) -> None:
    from shapes import SHAPES, add_cohorts

    import forescore

    def build_tournament(make_tables, size):
        return forescore.Tournament(**add_cohorts(make_tables(size)))

    factories = {"small": lambda: forescore.simulate().tournament}
    for name, shape in SHAPES.items():
        for size in (1, 10):
            factories[name if size == 1 else f"{name} ×{size}"] = partial(build_tournament, shape, size)
    for index, (name, factory) in enumerate(factories.items()):
        tournament = factory()
        forescore.save(tournament, scratch_directory / str(index), "csv" if name == "small" else "parquet")
        print(name, tournament.forecasts.height, get_formula(tournament), sep="\t")


def measure_call(job: str, directory: str) -> None:
    import forescore

    JOBS[job][1](forescore, forescore.load("0"))
    tournament = forescore.load(directory)
    start = time.perf_counter()
    JOBS[job][1](forescore, tournament)
    print(time.perf_counter() - start)


def measure_process(command: list[str], directory: Path) -> tuple[float, float, str]:
    """Run `command`, and return its seconds, peak gigabytes and output."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(["timeout", str(TIMEOUT), *command], cwd=directory, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status:
            print(f"Failed: {' '.join(command[1:])}\n{output.read()[-600:]}", file=sys.stderr)
            return float("nan"), float("nan"), "nan"
        return seconds, usage.ru_maxrss / 2**20, output.read()


def main(jobs: list[str]) -> None:
    this_script = [sys.executable, str(Path(__file__).resolve())]
    with tempfile.TemporaryDirectory() as name:
        scratch_directory = Path(name)
        # A child inherits its parent's peak memory, so this process never holds data.
        tournaments = [
            line.split("\t") for line in measure_process([*this_script, "--prepare"], scratch_directory)[2].splitlines()
        ]
        tables: dict[str, list[str]] = {"Command, s": [], "Call, s": [], "Command's peak, GB": []}
        for index, (label, rows, model) in enumerate(tournaments):
            cells = []
            for job in jobs:
                arguments = [
                    {"T": str(index), "FORMULA": model}.get(argument, argument) for argument in JOBS[job][0].split()
                ]
                command_seconds, memory, _ = measure_process(
                    [sys.executable, "-m", "forescore", *arguments], scratch_directory
                )
                call_seconds = float(
                    measure_process([*this_script, "--call", job, str(index)], scratch_directory)[2].split()[-1]
                )
                cells.append((f"{command_seconds:.1f}", f"{call_seconds:.2f}", f"{memory:.1f}"))
            for lines, column_values in zip(tables.values(), zip(*cells, strict=True), strict=True):
                lines.append(f"| {label} | {int(rows):,} | {' | '.join(column_values)} |")
    for title, lines in tables.items():
        print(f"| {title} | Rows | {' | '.join(jobs)} |", "|---|--:|" + "--:|" * len(jobs), *lines, "", sep="\n")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--prepare"]:
            prepare_tournaments(Path())
        case ["--call", job, directory]:
            measure_call(job, directory)
        case jobs:
            main(jobs or list(JOBS))
