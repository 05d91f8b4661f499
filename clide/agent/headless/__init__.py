"""The headless runner: executes one request of the chat service, as the agent's uid.

Both sides send JSON lines. The agent CLI's output is untrusted. Every turn waits for these imports,
so they are few.
"""
