"""Benchmarks: forecasters that know only the history."""

from forescore.benchmarks.forecasts import PLAIN, SIMULATED, STATISTICAL, benchmark_forecasts
from forescore.benchmarks.scores import against_benchmarks, score_benchmarks

__all__ = [
    "PLAIN",
    "SIMULATED",
    "STATISTICAL",
    "against_benchmarks",
    "benchmark_forecasts",
    "score_benchmarks",
]
