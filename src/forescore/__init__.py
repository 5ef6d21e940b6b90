"""Run a forecasting tournament, and find out what it shows."""

import lazy_loader

from forescore.rule_names import register_validators

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `forescore --help` does not wait for polars.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_validators()
