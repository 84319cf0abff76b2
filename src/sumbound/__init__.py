"""Guaranteed bounds on sums too large to enumerate."""
