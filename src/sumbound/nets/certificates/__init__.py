"""Bounds on a compressed network's true error, and training that makes them tight."""
