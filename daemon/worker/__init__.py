"""The child processes that read, date and decode a source."""
