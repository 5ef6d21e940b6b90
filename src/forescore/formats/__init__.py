"""Read and write tournaments in external formats."""
