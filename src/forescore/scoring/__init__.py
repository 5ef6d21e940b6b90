"""Scoring: array rules, tables of scores, and ranking."""
