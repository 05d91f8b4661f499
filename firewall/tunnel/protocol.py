"""The PROXY protocol header from the gateway, and the CONNECT exchange with the proxy. No I/O."""

import re
from base64 import b64encode

from clide.policy import names
from firewall.common.layout import TARGET_FIELD

FIXED_HEADER_BYTES = 16
_ADDRESS_SIZES = {0: 0, 1: 12, 2: 36, 3: 216}


class ProxyError(Exception):
    """The message is logged, so it omits the proxy's response, which may echo the login."""


class LoginError(ProxyError):
    """The proxy responded with status 407."""


def parse_header_length(fixed: bytes) -> int:
    return int.from_bytes(fixed[14:16])


def parse_target(fixed: bytes, rest: bytes) -> tuple[str, int]:
    fields = rest[_ADDRESS_SIZES[fixed[13] >> 4] :]
    while fields:
        end = 3 + int.from_bytes(fields[1:3])
        name, _, port = fields[3:end].decode("latin-1").partition(":")
        if fields[0] == TARGET_FIELD and name == names.normalize_name(name):
            return name, int(port)
        fields = fields[end:]
    raise ValueError("the header names no target")


def format_authorization_header(user: str, password: str) -> str:
    token = b64encode(f"{user}:{password}".encode()).decode()
    return f"Proxy-Authorization: Basic {token}\r\n" if user else ""


def format_connect_request(name: str, port: int, auth_header: str) -> bytes:
    return f"CONNECT {name}:{port} HTTP/1.1\r\nHost: {name}:{port}\r\n{auth_header}\r\n".encode()


def require_connect_success(head: bytes, port: int) -> None:
    if not (match := re.match(rb"HTTP/1\.[01] ([0-9]{3})\b", head)):
        raise ProxyError("does not speak HTTP; check the port in CLIDE_PROXY")
    status = int(match[1])
    if status == 407 and re.search(rb"(?im)^proxy-authenticate:(.*,)? *basic\b", head):
        raise LoginError("refused the login (407); check CLIDE_PROXY_USER and CLIDE_PROXY_PASS")
    if status == 407:
        raise LoginError("takes no Basic login (407); put a relay such as Px or Cntlm in front")
    if status >= 500:
        raise ProxyError(f"could not reach it ({status}); an inside host goes in CLIDE_NO_PROXY")
    if status // 100 != 2:
        raise ProxyError(f"refused CONNECT to port {port} ({status}); ask whoever runs it")
