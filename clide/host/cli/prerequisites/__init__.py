"""Host requirements: a container engine, packages, CA certificates and a base image."""
