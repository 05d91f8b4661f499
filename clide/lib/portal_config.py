"""The portal's configuration, which root writes at boot."""

import hmac
import os
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from clide.runtime import paths
from clide.util.config_json import decode_config


@dataclass(frozen=True)
class Login:
    """One user's credentials, as a salted digest.

    The hash is a fast one: it lasts one boot, in a file that the agent cannot read. A slow one
    would delay every start and let unauthenticated clients consume the portal's CPU.
    """

    user: str
    salt: str
    digest: str

    @classmethod
    def from_password(cls, user: str, password: str) -> "Login":
        salt = os.urandom(16).hex()
        return cls(user, salt, _compute_digest(salt, user, password))

    def read_override(self, file: Path) -> "Login":
        """Return the login in `file`, which an edit of .env creates, or else this one."""
        try:
            return decode_config(file.read_text(), Login)
        except FileNotFoundError:
            return self

    def verify_password(self, user: str, password: str) -> bool:
        return hmac.compare_digest(self.digest, _compute_digest(self.salt, user, password))


def _compute_digest(salt: str, user: str, password: str) -> str:
    # Keyboards differ in how they compose accents; RFC 7617 settles on NFC.
    text = unicodedata.normalize("NFC", f"{user}:{password}")
    return hmac.digest(salt.encode(), text.encode(errors="surrogatepass"), "sha256").hex()


@dataclass(frozen=True)
class PortalConfig:
    login: Login | None  # None is TTYD_NO_AUTH.
    base_path: str  # "" or like "/a/b".
    hosts: tuple[str, ...]  # Lower-case names, beside localhost and addresses.
    terminal_socket: str
    agent_uid: int
    # The portal's directories. Each start of the box empties `scratch`.
    state: str
    scratch: str
    # Written by root: the directory of users and tokens, and the file that overrides `login`.
    access: str
    changed_login: str
    session_seconds: int
    uploads: str  # A directory that the portal writes and the agent reads.
    proxies: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()  # As a browser writes them.
    tasks_socket: str = str(paths.TASKS_SOCKET)
