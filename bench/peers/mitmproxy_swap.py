"""A mitmproxy addon that allows one host and swaps one key. Bodies are streamed, not held."""

import os

from mitmproxy import http


def requestheaders(flow: http.HTTPFlow) -> None:
    if flow.request.host != "api.github.com":
        flow.kill()
    sent = flow.request.headers["authorization"]
    flow.request.headers["authorization"] = sent.replace(os.environ["GH_TOKEN"], os.environ["REAL"])
    flow.request.stream = True


def responseheaders(flow: http.HTTPFlow) -> None:
    flow.response.stream = True
