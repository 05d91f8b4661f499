"""The session cookie, and the marker cookie that forces a password prompt after a session ends.

A browser caches Basic credentials, and a server cannot tell them from newly typed ones. So a login
sets a marker, and a request with a marker but no session is always challenged. If it has
credentials, the challenge names their realm, which rejects them (RFC 9110, 15.5.2), so the browser
discards them and prompts. If it has none, the challenge names a new realm, for which nothing is
cached (11.5). The challenge updates the marker, which confirms that it arrived.
"""

import re
import zlib
from collections import OrderedDict
from dataclasses import dataclass

from clide.lib.http.origins import Origin


@dataclass(frozen=True)
class LoginCookies:
    origin: Origin
    base_path: str

    @property
    def session_name(self) -> str:
        """Includes the port and scheme, since browsers share cookies across those of a host."""
        prefix = "__Secure-" if self.origin.scheme == "https" else ""
        return f"{prefix}clide-{self.origin.port}"

    @property
    def marker_name(self) -> str:
        return f"{self.session_name}-mark-{zlib.crc32(self.base_path.encode()):x}"

    def build_session_cookie(self, secret: str, max_age_seconds: int) -> str:
        attributes = f"Path={self.base_path or '/'}; Max-Age={max_age_seconds}; SameSite=Strict"
        return self._format_cookie(self.session_name, secret, attributes)

    def build_marker_cookie(self, value: str) -> str:
        """The marker grants no access, and must be sent whenever a cached password is: until the
        browser closes, on any path, and on a cross-site navigation.
        """
        return self._format_cookie(self.marker_name, value, "Path=/; SameSite=Lax")

    def _format_cookie(self, name: str, value: str, attributes: str) -> str:
        secure = "; Secure" if self.origin.scheme == "https" else ""
        return f"{name}={value}; HttpOnly; {attributes}{secure}"


MAX_TRACKED_MARKERS = 4096
# A browser may ignore a cookie from a 401 when it retries, and must still be able to log in.
MAX_UNCONFIRMED_CHALLENGES = 3


@dataclass(frozen=True)
class LoginMarker:
    realm: int
    session_id: str
    was_challenged: bool = False

    @classmethod
    def from_cookies(cls, cookies: list[str]) -> "LoginMarker | None":
        matches = (
            re.fullmatch(r"([0-9]{1,9})\.([0-9a-f]{64})(\.asked)?", cookie) for cookie in cookies
        )
        return next(
            (cls(int(match[1]), match[2], bool(match[3])) for match in matches if match), None
        )

    def __str__(self) -> str:
        return f"{self.realm}.{self.session_id}" + ".asked" * self.was_challenged


class ChallengeTracker:
    def __init__(self) -> None:
        # Per marker: the realm of its last challenge, and the number of challenges remaining.
        self._challenged: OrderedDict[LoginMarker, tuple[int, int]] = OrderedDict()

    def should_challenge(self, marker: LoginMarker, *, has_credentials: bool) -> bool:
        """Count a challenge if one is due. Evicting a marker only causes extra prompts."""
        initial = (marker.realm, MAX_UNCONFIRMED_CHALLENGES)
        realm, remaining_count = self._challenged.get(marker, initial)
        if marker.was_challenged or not remaining_count:
            return False
        self._challenged[marker] = (
            (realm, remaining_count - 1) if has_credentials else (realm + 1, 0)
        )
        if len(self._challenged) > MAX_TRACKED_MARKERS:
            self._challenged.popitem(last=False)
        return True

    def get_realm(self, marker: LoginMarker | None) -> int:
        return self._challenged.get(marker, (marker.realm, 0))[0] if marker else 1


def build_challenge_header(realm: int) -> dict[str, str]:
    name = "clide" if realm == 1 else f"clide {realm}"
    return {"WWW-Authenticate": f'Basic realm="{name}", charset="UTF-8"'}
