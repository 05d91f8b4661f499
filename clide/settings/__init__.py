"""The operator's settings: read from .env and validated once. Each error names the fix."""
