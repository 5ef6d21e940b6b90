"""Findings as charts and HTML, for the commands and the site."""
