"""What the user has set: settings, feeds and logging."""
