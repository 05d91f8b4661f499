"""The container's processes that run as uid 0, and the libraries that they share."""
