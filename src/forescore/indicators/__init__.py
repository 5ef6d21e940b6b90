"""Aggregate raw rows (survey answers, polls, texts) into a series that can be forecast."""

from forescore.indicators.series import Indicator, indicator

__all__ = ["Indicator", "indicator"]
