"""Checks which hosts a request to a model API would make the provider contact."""
