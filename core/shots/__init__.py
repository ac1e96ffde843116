"""Whole shots with exact boundaries, from a video that is decoded in full."""
