"""Pool forecasts, and tell how many forecasters are enough."""
