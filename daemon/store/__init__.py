"""Everything that is kept in Redis. docs/reference/storage.md describes the keys."""
