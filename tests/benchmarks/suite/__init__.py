"""Test suites with exact ground truth, made from any folder of footage, and their scorers.

`make` and `score` are for pictures alone. `breaks` and `score_breaks` add sound, lettering,
versions and cues. Nothing here imports the product, so that it can judge any system.
"""
