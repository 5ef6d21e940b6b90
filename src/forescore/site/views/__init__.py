"""The pages. They read models and call services, and hold no analysis."""
