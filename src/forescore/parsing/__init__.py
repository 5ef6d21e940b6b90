"""Parse cells and sheets: numbers, percentages, periods, missing values and headers."""
