"""One way to bound Z a file. `protocol` says what a method is, and `registry` lists them."""
