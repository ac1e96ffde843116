"""Finding footage in an archive that is too large for memory. Its storage is the daemon's."""
