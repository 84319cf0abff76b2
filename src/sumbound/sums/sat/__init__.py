"""What the methods for formulas share: SAT solvers, independent supports and search."""
