"""The packets and tables of a transport stream."""
