"""Seeds that give each question its own random stream, whatever its name, position and units."""

from hashlib import sha256

import numpy as np

# Irrational, so that round numbers never lie on a boundary where rounding error would decide the digest.
_RESOLUTION = 1e5 * np.pi


def compute_content_seed(values: np.ndarray) -> int:
    """Return a 64-bit digest of `values` that is invariant to shifting them and to positive scaling."""
    offsets = values - values.min()
    quantized = np.rint(offsets / (offsets.max() or 1) * _RESOLUTION).astype("<i4")
    return int.from_bytes(sha256(quantized.tobytes()).digest()[:8])
