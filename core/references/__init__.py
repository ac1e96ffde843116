"""Making, storing and indexing references."""
