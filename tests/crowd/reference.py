"""Slow reference implementations of the compiled and closed-form routines."""

import math
from itertools import combinations, product

import numpy as np


def compute_weighted_quantile(values, times=None, share=0.5):
    n = len(values)
    weights = [1.0] * n
    if times is not None and n > 2:
        ranked = [(time, math.exp(math.sqrt(i) - math.sqrt(n))) for i, time in enumerate(sorted(times), 1)]
        weights = [np.mean([weight for time, weight in ranked if time == member_time]) for member_time in times]
    pairs, cumulative = sorted(zip(values, weights, strict=True)), 0.0
    for i, (value, weight) in enumerate(pairs):
        cumulative += weight / sum(weights)
        if math.isclose(cumulative, share, abs_tol=1e-12):
            return (value + pairs[i + 1][0]) / 2
        if cumulative > share:
            return value
    raise AssertionError("no values")


def list_all_crowds(members, size, replace):
    crowds = product(range(members), repeat=size) if replace else combinations(range(members), size)
    return np.array(list(crowds))
