"""One module per research question: tables and a verdict."""
