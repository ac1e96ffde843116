"""What is made of the log: selections, totals, spreadsheets, and bookings against airings."""
