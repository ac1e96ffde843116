"""The running daemon: workers that decode, feeds that match, and what is told to whom."""
