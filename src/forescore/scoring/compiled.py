"""One pass over very many quantiles, where NumPy needs four. Importing this loads numba, so do it late."""

import numpy as np

from forescore.jit import compile_kernel


@compile_kernel(fastmath={"reassoc", "contract"})
def compute_wis(quantiles: np.ndarray, observed: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    scores = np.empty(len(quantiles))
    for row in range(len(quantiles)):
        total = 0.0
        for level in range(len(slopes)):
            error = quantiles[row, level] - observed[row]
            total += abs(error) + slopes[level] * error
        scores[row] = total / len(slopes)
    return scores
