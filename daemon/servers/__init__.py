"""The private Redis and Mosquitto that serve when no URL is given."""
