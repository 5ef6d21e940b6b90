"""The study of crowd size."""
