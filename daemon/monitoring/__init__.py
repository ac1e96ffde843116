"""How the daemon tells Prometheus and systemd about itself."""
