"""Finding, dating and storing what aired in recordings."""
