"""Statistics on any table: mixed models, means, corrections, raking and agreement. Independent of tournaments.

Modules here use `import scipy`, which loads submodules on first use, so that raking and kappa start quickly.
"""

from forescore.stats.agreement import Kappa, kappa
from forescore.stats.bayes import CAUCHY_SCALE, bayes_factor
from forescore.stats.binomial import LogisticModel, logistic
from forescore.stats.formula import quote_column
from forescore.stats.mixed import MixedModel, fit
from forescore.stats.multiplicity import adjust
from forescore.stats.simple import Correlation, Mean, correlation, mean_test

__all__ = [
    "CAUCHY_SCALE",
    "Correlation",
    "Kappa",
    "LogisticModel",
    "Mean",
    "MixedModel",
    "adjust",
    "bayes_factor",
    "correlation",
    "fit",
    "kappa",
    "logistic",
    "mean_test",
    "quote_column",
]
