"""The clock, the failure budget, the workers and the best interval so far."""
