"""Libraries that several processes share. They run as their caller's uid."""
