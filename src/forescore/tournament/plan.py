"""The analysis plan: the `[analysis]` table of the rules."""

from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from forescore.registries import validate_name

FindingName = Literal[
    "participants",
    "cohorts",
    "benchmarks",
    "difficulty",
    "rounds",
    "horizons",
    "consistency",
    "approaches",
    "traits",
    "updating",
    "side-forecasts",
]
_wrap_single_name = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], _wrap_single_name]
MetricName = Annotated[str, AfterValidator(partial(validate_name, "metric"))]
AggregatorName = Annotated[str, AfterValidator(partial(validate_name, "aggregator"))]
BenchmarkName = Annotated[str, AfterValidator(partial(validate_name, "benchmark"))]


class Plan(BaseModel):
    """The inputs of the findings. Those that are not stated are chosen from the data."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    compare: Names = ()  # attributes whose groups are compared
    approaches: Names = ()  # attributes that say how a forecast was made
    covariates: Names = ()  # traits of forecasters and entries
    reasons: Names = ()  # attributes that say why an entry was updated
    benchmarks: Annotated[tuple[BenchmarkName, ...], _wrap_single_name] = ()
    findings: Annotated[tuple[FindingName, ...], _wrap_single_name] = ()  # declared ahead; all run regardless
    metric: MetricName | None = None
    adjust: Literal["benjamini-hochberg", "hochberg", "holm"] = "benjamini-hochberg"  # across questions
    top: int = Field(default=5, ge=1)

    @property
    def attributes(self) -> set[str]:
        """Every attribute that the plan names."""
        return {*self.compare, *self.approaches, *self.covariates, *self.reasons}
