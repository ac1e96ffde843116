"""Bookings, read from orders and traffic logs as the trade exports them."""
