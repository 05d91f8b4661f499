"""Backs up a box's volumes to one file, and restores them."""
