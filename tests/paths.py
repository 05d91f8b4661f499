"""The root directory of the checkout under test."""

from pathlib import Path

PROJECT = Path(__file__).parents[1]
