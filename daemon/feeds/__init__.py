"""The feeds that a daemon watches, and what it knows of each."""
