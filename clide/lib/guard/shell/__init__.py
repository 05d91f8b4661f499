"""Static analysis of a bash command. The guard hook imports this package on every tool call."""
