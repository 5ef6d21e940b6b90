"""Was a finding planned before any outcome was known?"""

from pydantic import ValidationError

from forescore.findings.finding import Finding
from forescore.parsing.sheets import normalize_header
from forescore.record.planning import RegisteredPlan
from forescore.tournament.plan import Plan
from forescore.wording import format_list

# The keys of the plan that name a finding's subject, and those that are only its settings.
_SUBJECTS = {
    "cohorts": ("compare",),
    "approaches": ("approaches", "compare"),
    "traits": ("covariates",),
    "updating": ("reasons",),
    "benchmarks": ("benchmarks",),
}
_SETTINGS = {
    "cohorts": ("adjust",),
    "approaches": ("adjust", "top"),
    "traits": ("covariates",),
    "updating": ("reasons", "covariates"),
    "benchmarks": ("benchmarks",),
    "rounds": ("adjust", "covariates"),
    "consistency": ("top",),
}


def _is_in_plan(plan: Plan, finding: Finding) -> bool:
    """Return whether `plan` names the finding, or every attribute that it examines."""
    planned_names = {normalize_header(name) for key in _SUBJECTS.get(finding.name, ()) for name in getattr(plan, key)}
    is_covered = {normalize_header(name) for name in finding.attributes} <= planned_names
    return is_covered and (bool(planned_names) or finding.name in plan.findings)


def get_preregistration_status(finding: Finding, plan: Plan, registered_plan: RegisteredPlan | None) -> str:
    """Say whether `finding` was planned. `plan` is the current one, and `registered_plan` is from a sealed record."""
    if registered_plan is None:
        if _is_in_plan(plan, finding):
            return "In the analysis plan, though no sealed record shows when the plan was made."
        return "Exploratory: not in the analysis plan."
    try:
        sealed_plan = Plan.model_validate(registered_plan.plan)
    except ValidationError:
        return "Exploratory: the sealed analysis plan cannot be read."
    if registered_plan.planned_at is None or not _is_in_plan(sealed_plan, finding):
        return "Exploratory: not planned before the first outcome."
    keys = ("metric", *_SETTINGS.get(finding.name, ()))
    if changed_keys := [key for key in keys if getattr(sealed_plan, key) != getattr(plan, key)]:
        return (
            f"Exploratory: it was planned, but the plan's {format_list(changed_keys)} changed after the first outcome."
        )
    return f"Planned before the first outcome (sealed on {registered_plan.planned_at:%Y-%m-%d})."
