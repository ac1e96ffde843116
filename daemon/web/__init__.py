"""The HTTP port: the page, its JSON, metrics and health."""
