"""Inside a found airing: which version it is, and what differs."""
