"""Protection that every request gets: headers, limits and throttles."""
