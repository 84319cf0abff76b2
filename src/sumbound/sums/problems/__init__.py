"""The kinds of sum, and their simplification."""
