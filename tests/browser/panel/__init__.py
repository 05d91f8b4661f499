"""A package, so that the package-scoped box is removed after its last test."""
