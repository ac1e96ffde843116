"""What is made of the log: totals, bookings against airings, and backups."""
