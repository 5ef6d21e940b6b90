"""The sealed record of a tournament, and its verification."""
