"""Tasks: single prompts submitted through `/api/ingest` or `clide run`, and their results."""
