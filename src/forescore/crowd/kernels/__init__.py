"""The loops that numba compiles. Import them lazily: numba is slow to load."""
