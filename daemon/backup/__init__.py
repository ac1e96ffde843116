"""Backups: what `export` and `import` do."""
