"""The actions, by actor. Each sends HTTP requests, applies the expected effect to the model, and returns whether
the site accepted it. The database is read only for ids."""

from tests.site.stateful.actors import accounts, coder, forecaster, organiser, participant  # noqa: F401
from tests.site.stateful.actors.registry import ACTIONS

__all__ = ["ACTIONS"]
