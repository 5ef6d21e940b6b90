"""Descriptive summaries for the report. They return numbers, which `findings.messages` puts into sentences."""
