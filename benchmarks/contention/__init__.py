"""Whether ordinary use of a lab holds up its workers."""
