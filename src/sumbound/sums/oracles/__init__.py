"""One maximiser a file. `protocol` says what an oracle is, and `choice` picks one for a problem."""
