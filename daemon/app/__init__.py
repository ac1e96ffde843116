"""Putting the parts together as a running daemon."""
