"""Library for uid 0: files, listeners, health state and dropping privileges."""
