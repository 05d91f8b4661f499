"""The Python part of scripts/setup, scripts/up, scripts/test and the other scripts."""
