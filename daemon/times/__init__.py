"""Moments in time, as they are stored and as people write them."""
