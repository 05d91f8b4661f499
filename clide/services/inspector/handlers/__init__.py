"""One module for each name under `[inspectors]` in a provider's data file. Each has a `HANDLER`."""
