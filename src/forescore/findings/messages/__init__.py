"""Results as sentences, for the command line, the report and the site."""
