"""Publishing to the MQTT broker."""
