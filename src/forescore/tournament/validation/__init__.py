"""Checks that turn input sheets into the validated tables of a tournament."""
