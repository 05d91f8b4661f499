"""A package, so that the package-scoped browser exits after its last test."""
