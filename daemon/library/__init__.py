"""Adding references, and keeping them ready to be matched."""
