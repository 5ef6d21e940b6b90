"""Compute with the covariance matrix V of a mixed model, without forming it.

V = I + sum of ratio[k] G[k], where G[k] = Z[k] Z[k]' says which rows share a group of grouping k, and
ratio[k] is that grouping's variance over the residual's. D = [X, y] is the data.

The grouping with most levels is *absorbed*: alone, its inverse is a closed form in the groups' sizes.
The *other* groupings then enter through Woodbury's identity, in a matrix with a row for each of their
levels. After one pass over the data, no step depends on the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy

from forescore.errors import InsufficientDataError
from forescore.stats.matrices import MIN_SPARSE_CELLS, Matrix, build_sum_matrix, compute_weighted_gram, to_dense
from forescore.stats.variables import Factor

MAX_LINKED_LEVELS = 5_000
MAX_DENSE_CELLS = 25_000_000  # 200 MB


@dataclass(frozen=True)
class Derivatives:
    """The derivative terms for groupings k and l, where U = V^-1 D."""

    first: np.ndarray  # U' G[k] U
    second: np.ndarray  # U' G[k] V^-1 G[l] U
    trace: np.ndarray  # tr(V^-1 G[k])
    second_trace: np.ndarray  # tr(V^-1 G[k] V^-1 G[l])


class Covariance:
    """The sums of `data` over groups. `groupings` is not empty, and is sorted by decreasing level count."""

    def __init__(self, data: Matrix, groupings: list[Factor]) -> None:
        self.data, self.groupings = data, groupings
        absorbed, *others = groupings
        self.n = len(absorbed.codes)
        self.sizes = absorbed.counts.astype(float)
        ends = np.cumsum([0, *map(len, others)])
        self.spans = [slice(start, end) for start, end in pairwise(ends)]
        self.grouping_of_level = np.repeat(np.arange(1, len(groupings)), np.diff(ends))  # grouping of each other level

        by_absorbed = build_sum_matrix(absorbed.codes, len(absorbed))
        self.sums = _densify_if_faster(by_absorbed @ data)
        self.within = to_dense(data.T @ data) - to_dense(compute_weighted_gram(self.sums, 1 / self.sizes))
        self.blocks: list[np.ndarray] | None = None
        if others:
            by_other = scipy.sparse.vstack(
                [build_sum_matrix(other.codes, len(other)) for other in others], format="csr"
            )
            self.other_sums = to_dense(by_other @ data)
            self.overlap = (by_absorbed @ by_other.T).tocsr()
            self.other_counts = by_other @ by_other.T
            self.blocks = _find_diagonal_blocks(self.overlap)
            if self.blocks is None:
                self.overlap, self.other_counts = _densify_if_faster(self.overlap), self.other_counts.toarray()

    @property
    def operation_count(self) -> float:
        """The approximate number of multiplications in one evaluation."""
        width = len(self.within) + len(self.grouping_of_level)
        return len(self.sizes) * float(width) ** 2 + float(width) ** 3

    def compute_overlap_gram(self, weights: np.ndarray) -> Matrix:
        """Return for each pair of other levels the weighted sum of their overlaps with the absorbed groups."""
        gram = compute_weighted_gram(self.overlap, weights)
        return to_dense(gram) if self.blocks is None else gram

    def invert_shifted(self, matrix: Matrix) -> tuple[Matrix, float]:
        """Return the inverse and the log determinant of I + `matrix`, which has a row for each other level."""
        if self.blocks is None:
            matrix[np.diag_indices_from(matrix)] += 1
            return np.linalg.inv(matrix), np.linalg.slogdet(matrix)[1]
        matrix, parts, log_determinant = matrix.tocsr(), [], 0.0
        for members in self.blocks:
            size = members.shape[1]
            rows, columns = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
            stack = matrix[rows, columns].reshape(-1, size, size) + np.eye(size)
            parts.append((np.linalg.inv(stack).ravel(), rows, columns))
            log_determinant += np.linalg.slogdet(stack)[1].sum()
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return scipy.sparse.csr_array((values, (rows, columns)), shape=matrix.shape), log_determinant


class SolvedCovariance:
    """V at given ratios: `cross` is D' V^-1 D, and `log_determinant` is ln |V|."""

    def __init__(self, covariance: Covariance, ratios: np.ndarray) -> None:
        self.covariance, self.ratios = covariance, ratios
        self._retained = retained = 1 / (1 + ratios[0] * covariance.sizes)  # 1 minus each group's shrinkage factor
        self.log_determinant = -np.log(retained).sum()
        self.cross = covariance.within + to_dense(compute_weighted_gram(covariance.sums, retained / covariance.sizes))
        if covariance.spans:
            self._other_ratios = ratios[covariance.grouping_of_level]
            self._other_cross = covariance.other_counts - covariance.compute_overlap_gram(ratios[0] * retained)
            other_sums = covariance.other_sums - to_dense(
                covariance.overlap.T @ (covariance.sums * (ratios[0] * retained)[:, None])
            )
            self._inverse, log_determinant = covariance.invert_shifted(self._other_cross * self._other_ratios)
            self.log_determinant += log_determinant
            scores = self._inverse @ other_sums
            # With large ratios an explicit inverse loses digits, which one step of refinement restores.
            refinement_residual = other_sums - scores - self._other_cross @ (scores * self._other_ratios[:, None])
            self._other_scores = scores + self._inverse @ refinement_residual
            self._other_effects = self._other_scores * self._other_ratios[:, None]
            self.cross -= other_sums.T @ self._other_effects

    @cached_property
    def scores(self) -> list[np.ndarray]:
        """Z[k]' V^-1 D. Times the ratio, these are the shrunken group effects on each column of D."""
        covariance = self.covariance
        sums = (
            to_dense(covariance.sums) - covariance.overlap @ self._other_effects
            if covariance.spans
            else to_dense(covariance.sums)
        )
        return [sums * self._retained[:, None], *(self._other_scores[span] for span in covariance.spans)]

    def whiten_data(self) -> np.ndarray:
        """Return V^-1 D, with a row per data row."""
        whitened = to_dense(self.covariance.data).copy()
        for grouping, ratio, scores in zip(self.covariance.groupings, self.ratios, self.scores, strict=True):
            whitened -= ratio * scores[grouping.codes]
        return whitened

    def compute_information(self, k: int) -> np.ndarray:
        """Return the diagonal of Z[k]' V^-1 Z[k]."""
        covariance = self.covariance
        if k:
            return (self._inverse * self._other_cross).sum(axis=1)[covariance.spans[k - 1]]
        absorbed_information = covariance.sizes * self._retained
        if not covariance.spans:
            return absorbed_information
        shrinkage = self._inverse * self._other_ratios[:, None]
        chunks = (covariance.overlap[start : start + 2_000] for start in range(0, len(absorbed_information), 2_000))
        shared = np.concatenate([(chunk * (chunk @ shrinkage)).sum(axis=1) for chunk in chunks])
        return absorbed_information - shared * self._retained**2

    def compute_derivatives(self) -> Derivatives:
        covariance, scores, retained = self.covariance, self.scores, self._retained
        count, width = len(scores), len(self.cross)
        second, second_trace = np.empty((count, count, width, width)), np.empty((count, count))
        absorbed_information = covariance.sizes * retained
        trace = np.full(count, absorbed_information.sum())
        second[0, 0], second_trace[0, 0] = (
            compute_weighted_gram(scores[0], absorbed_information),
            absorbed_information @ absorbed_information,
        )
        if covariance.spans:
            ratios, inverse = self._other_ratios, self._inverse
            overlap_scores = covariance.overlap.T @ (scores[0] * retained[:, None])
            solved_scores = inverse @ overlap_scores
            coupling = inverse @ covariance.compute_overlap_gram(retained**2)
            shrunk = coupling * ratios[:, None]
            trace[0] -= shrunk.diagonal().sum()
            second[0, 0] -= overlap_scores.T @ (solved_scores * ratios[:, None])
            second_trace[0, 0] += (shrunk * shrunk.T).sum()
            second_trace[0, 0] -= (
                2 * ratios @ (inverse * covariance.compute_overlap_gram(absorbed_information * retained**2)).sum(axis=1)
            )
            with_absorbed = (coupling * inverse).sum(axis=1)
            other_information = inverse @ self._other_cross
            for k, span in enumerate(covariance.spans, start=1):
                trace[k] = other_information.diagonal()[span].sum()
                second[k, 0] = scores[k].T @ solved_scores[span]
                second[0, k] = second[k, 0].T
                second_trace[k, 0] = second_trace[0, k] = with_absorbed[span].sum()
                for j, other in enumerate(covariance.spans, start=1):
                    part = other_information[span, other]
                    second[k, j], second_trace[k, j] = scores[k].T @ (part @ scores[j]), (part * part).sum()
        return Derivatives(np.array([s.T @ s for s in scores]), second, trace, second_trace)


def _densify_if_faster(matrix: Matrix) -> Matrix:
    """Return `matrix` as a dense array if over about 1/30 of its cells are nonzero, which makes products faster."""
    if not scipy.sparse.issparse(matrix):
        return matrix
    cells = matrix.shape[0] * matrix.shape[1]
    return (
        matrix.toarray()
        if cells < MIN_SPARSE_CELLS or cells < min(30 * matrix.nnz, MAX_DENSE_CELLS)
        else matrix.tocsr()
    )


def _find_diagonal_blocks(overlap: Matrix) -> list[np.ndarray] | None:
    """Return the connected components of the levels, stacked by size, or None if a dense matrix is cheaper."""
    groups, levels = overlap.shape
    if levels < 200:
        return None
    links = scipy.sparse.block_array([[None, overlap], [overlap.T, None]])
    labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1][groups:]
    sizes = np.bincount(labels)[labels]
    if sizes.sum() < min(levels**2 / 20, MAX_DENSE_CELLS):
        order = np.argsort(labels, kind="stable")
        return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes)]
    if levels > MAX_LINKED_LEVELS:
        raise InsufficientDataError(
            f"at most {MAX_LINKED_LEVELS:,} levels in the crossed groupings other than the largest, not {levels:,}",
            "Leave one grouping out, or average over it first.",
        )
    return None
