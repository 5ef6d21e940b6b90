"""The additive model loss = participant + task, which allows for the difficulty of the tasks that each one chose."""

import numpy as np

from forescore.ranking.matrix import LossMatrix


def estimate_task_effects(matrix: LossMatrix) -> np.ndarray:
    """Return per cell the effect of its task, by weighted least squares on the reference group.

    Participants' effects have a weighted mean of zero within each connected part of the design.
    """
    size = matrix.shape[0]

    def sum_residuals(values: np.ndarray) -> np.ndarray:
        return matrix.sum_rows(values - matrix.average_columns(values)) * matrix.is_reference

    if np.count_nonzero(matrix.reference_weight) == matrix.is_reference.sum() * matrix.shape[1]:
        return matrix.average_columns(matrix.loss)
    from scipy.sparse.linalg import LinearOperator, cg

    # The normal equations with the task effects eliminated. Conjugate gradients need one pass per iteration.
    normal = LinearOperator((size, size), lambda effects: sum_residuals(effects[matrix.row]), dtype=float)
    preconditioner = LinearOperator((size, size), lambda residuals: residuals / matrix.row_weights, dtype=float)
    tolerance = 1e-13 * np.linalg.norm(matrix.sum_rows(np.abs(matrix.loss)) * matrix.is_reference)
    effects = cg(normal, sum_residuals(matrix.loss), rtol=0, atol=tolerance, M=preconditioner)[0]
    return matrix.average_columns(matrix.loss - effects[matrix.row])
