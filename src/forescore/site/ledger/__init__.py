"""The sealed record of each tournament, stored in the database."""
