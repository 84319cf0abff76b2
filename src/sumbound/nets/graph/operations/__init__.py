"""The built-in operations: for each, its rule and the PyTorch calls that record as it."""

from sumbound.nets.graph.operations import activations, arithmetic, layers, layout, pooling

__all__ = ["activations", "arithmetic", "layers", "layout", "pooling"]
