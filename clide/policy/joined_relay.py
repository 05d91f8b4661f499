"""The relay that a box has joined, and the requests that the policy allows for it."""

import re
from dataclasses import dataclass
from typing import Any

from clide.catalog.providers import Provider
from clide.policy.accounts import Account, Key
from clide.policy.entry import Entry
from clide.policy.syntax import parse_entry

TOKEN_VARIABLE = "RELAY_TOKEN"
PLACEHOLDER = f"clide-placeholder-{TOKEN_VARIABLE}"
_TITLE = "Relay"
_KEY = Key(TOKEN_VARIABLE, PLACEHOLDER, ["authorization"], is_set=True)
# It has no hosts, since the relay's host may serve other sites. The colon keeps its id distinct
# from every host name.
ACCOUNT = Account("clide:relay", Provider(_TITLE, [], [], {}, ["all"], built_in=False), (_KEY,))
_METHODS_BY_PATH = {"/mcp": "GET|POST|DELETE", "/status": "GET", "/api/relay/*": "GET|POST|DELETE"}


@dataclass(frozen=True)
class Relay:
    name: str
    port: int
    base_path: str

    @property
    def authority(self) -> str:
        return self.name + f":{self.port}" * (self.port != 443)

    @property
    def url(self) -> str:
        return f"https://{self.authority}{self.base_path}"

    @property
    def endpoint(self) -> dict[str, Any]:
        """The server configuration for an MCP client."""
        return {"url": f"{self.url}/mcp", "headers": {"Authorization": f"Bearer {PLACEHOLDER}"}}

    @property
    def entries(self) -> list[Entry]:
        return [
            parse_entry(f"{methods}:{self.url}{path}", _TITLE)
            for path, methods in _METHODS_BY_PATH.items()
        ]

    @property
    def path_pattern(self) -> str:
        """Matches any decoded path that a server might treat as one of the relay's."""
        paths = (re.escape(self.base_path + path.removesuffix("/*")) for path in _METHODS_BY_PATH)
        return f"(?i)^(?:{'|'.join(paths)})(?:[/;]|$)"
