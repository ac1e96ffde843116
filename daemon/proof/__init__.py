"""Proof of airing: pictures and clips, kept in a folder of bounded size."""
