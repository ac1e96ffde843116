"""A running daemon's writes, which are stored before they are published."""
