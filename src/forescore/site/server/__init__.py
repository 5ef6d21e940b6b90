"""Running the site: its data directory, its processes, backup and restore."""
