"""Lets the rules validate names that higher layers define, without importing those layers."""

from collections.abc import Callable

# By registry: a function that raises InputError for an unknown name. `rule_names` fills it in.
NAME_VALIDATORS: dict[str, Callable[[str], object]] = {}


def validate_name(registry: str, name: str) -> str:
    """Return `name` unchanged. Raises InputError if `registry` does not hold it."""
    NAME_VALIDATORS[registry](name)
    return name
