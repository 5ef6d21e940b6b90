"""Leaderboards: functions of the loss table that put forecasters in order."""
