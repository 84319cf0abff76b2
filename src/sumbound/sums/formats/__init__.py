"""Reading problems from files: one reader a format, and `load`, which chooses among them."""

from sumbound.sums.formats.choice import CONVENTIONS, FORMATS, load

__all__ = ["CONVENTIONS", "FORMATS", "load"]
