"""What the perturbation methods share. docs/perturbation.md derives each formula."""
