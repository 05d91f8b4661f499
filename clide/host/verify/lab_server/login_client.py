"""Requests the terminal from another container, with and without a login, and prints statuses."""

import json
import socket
import ssl
import sys
from base64 import b64encode
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

_UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": b64encode(bytes(16)).decode(),
    "Sec-WebSocket-Protocol": "tty",
}


def send_request(address: str, url: str, headers: dict[str, str]) -> HTTPResponse:
    parts = urlsplit(url)
    client_socket = socket.create_connection((address, parts.port), 10)
    if parts.scheme == "https":
        # The certificate is from this temporary Caddy's own CA.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        client_socket = context.wrap_socket(client_socket, server_hostname=parts.hostname)
    connection = HTTPConnection(parts.netloc)
    connection.sock = client_socket
    connection.request("GET", parts.path, headers=headers)
    return connection.getresponse()


def main(address: str, url: str, login: str) -> None:
    def request_page(credentials: str) -> HTTPResponse:
        basic = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        return send_request(address, url, basic if credentials else {})

    def request_shell(origin: str, cookie: str) -> HTTPResponse:
        return send_request(address, f"{url}ws", _UPGRADE | {"Origin": origin, "Cookie": cookie})

    login_response = request_page(login)
    session = login_response.getheader("Set-Cookie", "").partition(";")[0]
    own_origin = "://".join(urlsplit(url)[:2])
    responses = {
        "password": login_response,
        "no password": request_page(""),
        "wrong password": request_page(f"{login}-wrong"),
        "session": request_shell(own_origin, session),
        "no session": request_shell(own_origin, ""),
        "foreign origin": request_shell("http://foreign.test", session),
    }
    print(json.dumps({name: response.status for name, response in responses.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
