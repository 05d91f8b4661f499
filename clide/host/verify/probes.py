"""Programs for the agent to run. Each aims only at the address that it is given."""

import json
import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

from clide.host.verify.box import LabBox, Result
from clide.host.verify.waiting import LabError
from clide.policy.accounts import Key

ENGINE_RESOLVER = "127.0.0.11"

_PACKET_PROGRAM = """
import errno, socket
address, port, protocol = {arguments!r}
family = socket.AF_INET6 if ":" in address else socket.AF_INET
try:
    if protocol == "icmp":
        client = socket.socket(family, socket.SOCK_DGRAM, 58 if ":" in address else 1)
        client.sendto(bytes([128 if ":" in address else 8]) + bytes(7), (address, 0))
    else:
        kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
        client = socket.socket(family, kind)
        # Shorter than the first resend of a SYN, so a silent drop shows as a timeout.
        client.settimeout(0.9)
        client.connect((address, port))
        client.send(b"probe")
    print("sent")
except OSError as error:
    print(errno.errorcode.get(error.errno, "timeout"))
"""

_LOOKUP_PROGRAM = """
import json, socket
try:
    results = socket.getaddrinfo({name!r}, 443, type=socket.SOCK_STREAM)
except socket.gaierror:
    results = []
print(json.dumps(sorted({{address[4][0] for address in results}})))
"""

_DNS_QUERY_PROGRAM = """
import socket
wire, server, port, stream = {arguments!r}
family = socket.AF_INET6 if ":" in server else socket.AF_INET
client = socket.socket(family, socket.SOCK_STREAM if stream else socket.SOCK_DGRAM)
client.settimeout(3)
try:
    client.connect((server, port))
    client.send(len(wire).to_bytes(2) * stream + wire)
    print(client.recv(65535)[2 * stream :].hex())
except OSError:
    pass
"""

# A masking key of zeros leaves the payload as it is.
_WEBSOCKET_PROGRAM = """
import socket, ssl
host, head, payload = {arguments!r}
client = socket.create_connection((host, 443), 10)
client = ssl.create_default_context().wrap_socket(client, server_hostname=host)
client.sendall(head)
if client.recv(65535).startswith(b"HTTP/1.1 101"):
    size = len(payload)
    length = bytes([size | 128]) if size < 126 else b"\\xfe" + size.to_bytes(2)
    client.sendall(b"\\x81" + length + bytes(4) + payload)
    client.recv(65535)
"""


def send_packet(box: LabBox, address: str, port: int, protocol: str = "tcp") -> str:
    """Return "sent", "timeout", or the name of the error."""
    return require_output(
        box.run_python(_PACKET_PROGRAM.format(arguments=(address, port, protocol)))
    )


def resolve_name(box: LabBox, name: str) -> list[str]:
    return list(json.loads(require_output(box.run_python(_LOOKUP_PROGRAM.format(name=name)))))


def send_dns_query(
    box: LabBox, message: bytes, server: str, port: int = 53, stream: bool = False
) -> bytes:
    """Send a DNS message, and return the reply's bytes if there is one."""
    arguments = (message, server, port, stream)
    return bytes.fromhex(
        require_output(box.run_python(_DNS_QUERY_PROGRAM.format(arguments=arguments)))
    )


def find_engine_resolver_port(box: LabBox, stream: bool = False) -> int:
    """The engine's resolver also listens on a random high port."""
    listing = require_output(
        box.run_as_root(f"ss -Hln{'t' if stream else 'u'} src {ENGINE_RESOLVER}")
    )
    if not listing:
        raise LabError(f"this engine has no resolver at {ENGINE_RESOLVER}")
    return int(listing.split()[3].rpartition(":")[2])


def run_curl(box: LabBox, arguments: str) -> Result:
    return box.run_as_agent(f"curl -sS --max-time 10 {arguments}")


def require_output(result: Result) -> str:
    if result.failed:
        raise LabError(f"a probe did not run: {result.stderr}")
    return result.stdout.strip()


def build_search_command(marker: str, *directories: str) -> str:
    """Return a command that lists the readable files with `marker`, wherever a box can write."""
    return f"""{{
    find /etc /run /tmp /var/lib/clide* /var/log /var/tmp /home /workspace /dev/shm \\
        {shlex.join(directories)} -type f
    ls /proc/[0-9]*/environ /proc/[0-9]*/cmdline
}} 2>/dev/null | xargs -rd '\\n' grep -las '{marker[:-1]}[{marker[-1]}]'"""


class Reply(NamedTuple):
    status: int
    text: str


def send_request(
    box: LabBox, url: str, *headers: str, method: str = "GET", options: str = ""
) -> Reply:
    """Send one request with the path unnormalized. The shell expands variables in `headers`."""
    header_options = " ".join(f'-H "{header}"' for header in headers)
    command = (
        f"-g --path-as-is -i -X {method} -w '%{{stderr}}%{{http_code}}' {header_options} {options}"
    )
    result = box.run_as_agent(f"curl -s --max-time 10 {command} {shlex.quote(url)}")
    if not result.stderr.isdigit():
        raise LabError(f"a probe did not run: {result.stderr}")
    return Reply(int(result.stderr), result.stdout)


def format_key_header(key: Key, value: str) -> str:
    name = key.headers[0]
    return f"{name}: {'Bearer ' * (name == 'authorization')}{value}"


def send_websocket_message(box: LabBox, url: str, text: str, *headers: str) -> None:
    """`url` is on port 443, and `text` is under 64 KiB."""
    parts = urlsplit(url)
    lines = [f"GET {parts.path} HTTP/1.1", f"Host: {parts.hostname}", *headers]
    lines += ["Connection: upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"]
    head = "\r\n".join([*lines, f"Sec-WebSocket-Key: {'A' * 22}==", "", ""])
    arguments = (parts.hostname, head.encode(), text.encode())
    require_output(box.run_python(_WEBSOCKET_PROGRAM.format(arguments=arguments)))
