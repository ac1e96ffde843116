"""Sound as levels in bands: decoding it, measuring it and storing it."""
