"""Models, weights and data, as the networks commands and functions take them."""
