"""The web portal: authentication, the page, the HTTP API and the terminal proxy to ttyd.

It runs under its own uid. Untrusted input: every HTTP request, everything from ttyd's socket (the
agent can replace ttyd), a joined relay's responses, and the agent's text in API results.
"""
