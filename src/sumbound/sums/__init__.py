"""Bounds on ln Z: read -> problem -> method -> result."""
