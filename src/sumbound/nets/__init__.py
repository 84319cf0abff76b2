"""Sums over the paths of a PyTorch ReLU network."""
