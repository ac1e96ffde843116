"""Proof of airing: pictures and clips, kept in a folder or a bucket of bounded size."""
