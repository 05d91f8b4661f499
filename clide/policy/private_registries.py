"""Private package registries: download-only URLs whose requests get a brokered token."""

from collections.abc import Iterator
from dataclasses import dataclass

from clide.policy.entry import Entry
from clide.policy.presets import Registries, expand_preset
from clide.policy.syntax import parse_entry

# In place of a URL: the registry that npm was configured for when the image was built.
NPM = "npm"
# Reads that return the caller's token or a new one. They are denied on the registry's host.
_CREDENTIAL_PATHS = (
    # npm, RubyGems, Conan and Hugging Face
    "/**/-/npm/v1/tokens/*",
    "/**/api/v1/api_key",
    "/**/users/authenticate",
    "/api/**/xet-write-token/*",
    # Container registries
    "/**/v2/token",
    "/jwt/auth",
    # Artifactory and Nexus
    "/**/api/npm/auth",
    "/artifactory/api/security/*",
    "/api/security/*",
    "/access/api/*",
    "/**/service/rest/internal/*",
)
_SCOPE_LOGIN_PATTERN = r"/api/npm/[^/]++/auth(?:;[^/]*+)?/(?!-/)[^/]"


@dataclass(frozen=True)
class PrivateRegistry:
    """One item of CLIDE_PRIVATE_REGISTRIES."""

    key_name: str
    # `host[:port][/path]` with no final slash, or NPM.
    location: str
    # With a user, the token is the password of Basic authentication.
    user: str

    @property
    def title(self) -> str:
        return f"Registry {self.location}"

    def list_entries(self, registries: Registries) -> Iterator[Entry]:
        """The gateway adds the token to exactly the requests that these allow."""
        for url in self._list_urls(registries):
            # Downloads, and the audit queries that only an npm registry has.
            yield from expand_preset(NPM, [url], self.title)
            if "/" in self.location:
                yield parse_entry(f"GET:{url}", self.title)

    def list_credential_patterns(self, registries: Registries) -> Iterator[tuple[str, str]]:
        """Yield a host and a pattern for each decoded request line that returns a credential."""
        for url in self._list_urls(registries):
            origin = "/".join(url.split("/")[:3])
            for path in _CREDENTIAL_PATHS:
                entry = parse_entry(f"!GET:{origin}{path}")
                yield str(entry.host), entry.request_pattern
            # Artifactory's .npmrc for a scope. A rule would also deny the package named `auth`.
            yield str(entry.host), f"(?i)^[A-Z]+:{entry.host_pattern}:.*{_SCOPE_LOGIN_PATTERN}"

    def _list_urls(self, registries: Registries) -> list[str]:
        if self.location != NPM:
            return [f"https://{self.location}"]
        return [url for url in registries.get("npm_token", ()) if _is_named_https_url(url)]


def _is_named_https_url(url: str) -> bool:
    return url.startswith("https://") and any(expand_preset(NPM, [url], ""))
