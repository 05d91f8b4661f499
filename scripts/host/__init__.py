"""Installs the Docker engine and its plugins if they are missing."""
