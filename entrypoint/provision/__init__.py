"""Library for uid 0: turns the settings into the files and accounts of a box."""
