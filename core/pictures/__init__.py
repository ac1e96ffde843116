"""Small pictures, and what is measured of them."""
