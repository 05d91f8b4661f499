"""Fakes of the vendors' model and login APIs, one module per vendor."""

import gzip
from http.server import ThreadingHTTPServer

from clide.host.verify.lab_server.handler import Handler
from clide.host.verify.lab_server.record import record_arrival
from models import anthropic, copilot, gemini, github_mcp, openai
from models.exchange import FAIL, FAILED, Exchange

ROUTES = anthropic.ROUTES | copilot.ROUTES | gemini.ROUTES | github_mcp.ROUTES | openai.ROUTES


class ModelApiHandler(Handler):
    def write_response(self):
        body = self.read_body()
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if body:
            source, _ = self.get_endpoints()
            text = body.decode(errors="replace")
            record_arrival("body", source, host=self.host, path=self.path, text=text)
        if FAIL.encode() in body:
            self.send_json({"error": {"type": "invalid_request_error", "message": FAILED}}, 400)
            return
        request_line = f"{self.command} {self.host}{self.path}"
        for prefix, handle_route in ROUTES.items():
            if request_line.startswith(prefix):
                handle_route(Exchange(self, body))
                return
        self.send_json({"error": "unknown path"}, 404)


def create_server():
    return ThreadingHTTPServer(("127.0.0.1", 8001), ModelApiHandler)
