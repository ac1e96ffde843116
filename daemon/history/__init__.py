"""Storing what feeds showed, and searching it for repeats and past airings."""
