"""Sources on the web: plain HTTP streams and HLS."""
