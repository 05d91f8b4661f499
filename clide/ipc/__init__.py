"""The RPC transport, and the typed messages and clients of each socket."""
