"""From a URL to video packets on one timeline."""
