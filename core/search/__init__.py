"""The papers' query by clip."""
