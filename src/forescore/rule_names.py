"""Connects the rules to the registries of metrics, aggregators and benchmarks, which users may extend.

Each registry is imported only when the rules name one of its members, so that `import forescore` stays fast.
"""

from forescore.registries import NAME_VALIDATORS


def register_validators() -> None:
    NAME_VALIDATORS.update(metric=_validate_metric, aggregator=_validate_aggregator, benchmark=_validate_benchmark)


def _validate_metric(name: str) -> None:
    from forescore.scoring.metrics import get_ranking_metric

    get_ranking_metric(name)


def _validate_aggregator(name: str) -> None:
    from forescore.crowd.aggregators import get_aggregator

    get_aggregator(name)


def _validate_benchmark(name: str) -> None:
    from forescore.benchmarks.forecasts import select_benchmarks

    select_benchmarks([name], ())
