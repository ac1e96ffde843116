"""One airing has one entry in the log, by whatever route it was found."""
