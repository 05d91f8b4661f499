"""Reads a repository's host and path from a remote's URL, or from the URL of one of its pages."""

import re

GITHUB = "github.com"
_HOST_ALIASES = {
    "www.github.com": GITHUB,
    "ssh.github.com": GITHUB,
    "altssh.gitlab.com": "gitlab.com",
}
_URL = re.compile(
    r"(?:(?:https?|git|ssh|git\+ssh|ssh\+git)://(?:[^/]*@)?)?(?P<host>\w[\w.-]*)(?::[0-9]{1,5})?"
    r"/(?P<path>[^?#]*)(?:[?#].*)?",
    re.ASCII,
)
_SCP_URL = re.compile(r"(?:[^/:]*@)?(?P<host>\w[\w.-]*):/?(?P<path>[^?#]*)", re.ASCII)
_SUFFIXES = re.compile(r"(?:\.git|\.wiki)+$")
_PATH = re.compile(r"(?:\w[\w.-]*/)+(?:\*|(?!\.\.?$)[\w.-]+)", re.ASCII)


def parse_repository_url(url: str) -> tuple[str, str] | None:
    """Return the host, with no port, and `owner/name`, `group/subgroup/name` or `owner/*`."""
    parts = _URL.fullmatch(url.lower()) or _SCP_URL.fullmatch(url.lower())
    if not (parts and url.isascii()):
        return None
    host = _HOST_ALIASES.get(parts["host"], parts["host"])
    segments = parts["path"].partition("/-/")[0].rstrip("/").split("/")
    if host == GITHUB:
        segments = segments[:2]
    path = _SUFFIXES.sub("", "/".join(segments))
    return (host, path) if _PATH.fullmatch(path) else None
