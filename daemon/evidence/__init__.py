"""Evidence for a broadcaster: a PDF about an airing or a booking, and its video as MP4."""
