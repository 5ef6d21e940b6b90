"""A reference implementation of the mixed model, with dense n by n matrices."""

import numpy as np


class ReferenceModel:
    def __init__(self, x, y, groups, variances):
        """`groups` has a label array per grouping. `variances` has their variances, then the residual variance."""
        self.x, self.y, self.variances = x, y, variances
        self.z = [(labels[:, None] == np.unique(labels)).astype(float) for labels in groups]
        self.parts = [*(z @ z.T for z in self.z), np.eye(len(y))]
        self.v = sum(variance * part for variance, part in zip(variances, self.parts, strict=True))
        self.inverse = np.linalg.inv(self.v)
        self.phi = np.linalg.inv(x.T @ self.inverse @ x)
        self.beta = self.phi @ x.T @ self.inverse @ y
        self.projection = self.inverse - self.inverse @ x @ self.phi @ x.T @ self.inverse

    @property
    def reml(self):
        determinants = np.linalg.slogdet(self.v)[1] - np.linalg.slogdet(self.phi)[1]
        dof = len(self.y) - len(self.beta)
        return determinants + self.y @ self.projection @ self.y + dof * np.log(2 * np.pi)

    @property
    def uncertainty(self):
        products = [self.projection @ part for part in self.parts]
        return 2 * np.linalg.inv([[np.trace(a @ b) for a in products] for b in products])

    def compute_kenward_roger(self):
        """Return each coefficient's adjusted standard error and degrees of freedom."""
        moved, w = [part @ self.inverse @ self.x for part in self.parts], self.uncertainty
        p = [self.x.T @ self.inverse @ m for m in moved]
        spread = sum(
            w[i, j] * (moved[i].T @ self.inverse @ moved[j] - p[i] @ self.phi @ p[j]) for i, j in np.ndindex(w.shape)
        )
        slopes = np.array([np.diag(self.phi @ one @ self.phi) for one in p])
        df = 2 * np.diag(self.phi) ** 2 / np.einsum("ia,ij,ja->a", slopes, w, slopes)
        return np.sqrt(np.diag(self.phi + 2 * self.phi @ spread @ self.phi)), df

    def predict_effects(self, k):
        """Return the predicted effects of grouping `k` and their errors, at known variances."""
        z, variance = self.z[k], self.variances[k]
        squared = variance - variance**2 * np.diag(z.T @ self.projection @ z)
        return variance * z.T @ self.projection @ self.y, np.sqrt(squared)
