"""HTTPS connections that the agent holds open while a test changes the policy."""

import subprocess
from contextlib import contextmanager

_CLIENT = """
import http.client, os, sys, threading
connections = {}

def send_request(name, host, key_variable, kind):
    headers = {"Authorization": f"Bearer {os.environ[key_variable]}"} if key_variable != "-" else {}
    if kind == "websocket":
        headers |= {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Key": "a" * 24}
    if name not in connections:
        connections[name] = http.client.HTTPSConnection(host, timeout=20)
        connections[name].auto_open = False
        connections[name].connect()
    connection = connections[name]
    if kind == "frame":
        connection.sock.sendall(b"\\x81\\x82\\0\\0\\0\\0{}")
        return "echoed" if connection.sock.recv(99) == b"\\x81\\x02{}" else "closed"
    connection.request("GET", "/echo", headers=headers)
    response = connection.getresponse()
    if kind == "request":
        response.read()
    return response.status

def print_result(line):
    try:
        print(send_request(*line.split()), flush=True)
    except (OSError, http.client.HTTPException):
        print("closed", flush=True)

# OpenSSL's error queue belongs to the thread, and one connection's error would fail the next.
for line in sys.stdin:
    threading.Thread(target=print_result, args=[line]).start()
"""


@contextmanager
def open_keep_alive_client(box):
    """Yield a function that sends on the connection `name`, opened on its first use only."""
    command = ["docker", "exec", "-i", box.container.name, "clide-enter", "python3", "-c", _CLIENT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as client:

        def send_request(name, host, key_variable="-", kind="request"):
            print(name, host, key_variable, kind, file=client.stdin, flush=True)
            return client.stdout.readline().strip()

        yield send_request
