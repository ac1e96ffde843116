"""Everything with a socket or a clock: command line, feeds, store, MQTT and HTTP."""
