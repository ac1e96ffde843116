"""Moments and stretches of time, as they are stored and as people write them."""
