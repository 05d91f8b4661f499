"""The init container of a Kubernetes pod. Runs as uid 0, before any agent."""
