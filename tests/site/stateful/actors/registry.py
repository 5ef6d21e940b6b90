from collections.abc import Callable
from typing import NamedTuple


class Action(NamedTuple):
    perform: Callable
    list_targets: Callable
    weight: int


ACTIONS: dict[str, Action] = {}


def register_action(list_targets=lambda env: [None], weight=1):
    """Register `perform(env, target)`. It is enabled while `list_targets(env)` is not empty."""

    def decorate(perform):
        ACTIONS[perform.__name__] = Action(perform, list_targets, weight)
        return perform

    return decorate
