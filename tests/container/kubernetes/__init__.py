"""A package, so that the cluster is removed after its last test."""
