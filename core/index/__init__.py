"""Finding the stored pieces that are nearest to a new one."""
