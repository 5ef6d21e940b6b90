"""The web site. Django lives here and nowhere else."""
