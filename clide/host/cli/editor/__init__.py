"""Attaches an editor to a box that clide has started."""
