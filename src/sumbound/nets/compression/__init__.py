"""Small networks made of integer counts: sampling, search, the .sbn file and certificates."""
