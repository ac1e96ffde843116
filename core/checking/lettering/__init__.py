"""Whether an airing shows the prices, numbers and lines of text that its reference has."""
