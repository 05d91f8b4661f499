"""Starts the headless runner. Runs as uid 0 and reads from none of its connections."""
