"""Each analysis's result as clauses. The first answers the finding's title."""
