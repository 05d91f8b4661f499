"""Which files may hold secrets, by their paths."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from fnmatch import fnmatchcase
from posixpath import basename


class FileFormat(Enum):
    # NAME=value or `name: value`, which covers dotenv, shell, INI, TOML, YAML, HCL and JSON.
    ASSIGNMENTS = auto()
    NETRC = auto()
    PGPASS = auto()
    # The whole file is one value, as Docker secrets and Rails' master.key are.
    SINGLE_VALUE = auto()
    # Any name is possible, so only a PEM private key in it counts.
    PRIVATE_KEY = auto()


_CONFIG = r"\.(?:json|ya?ml|toml|ini|cfg|conf|properties)"
# Source code, such as env.c or a workflow, assigns expressions to names such as `token`.
_SOURCE_FILE = (
    r"\.github/workflows/.*|.*\.(?:[cm]?[jt]sx?|py[ci]?|rb|go|rs|java|php|md|sw[a-p]|[cho]|[ch]pp|cc"
    r"|cs|kts?|swift|dart|exs?|erl|lua|scala|groovy|vue|svelte|zig|hs|cljs?|sql|html|s?css)"
)
_SECRETS_DIRECTORY = r"(?:.*/)?\.?secrets?/(?:.*/)?"
_PATTERNS_BY_FORMAT = {
    FileFormat.NETRC: r"(?:.*/)?[._]netrc",
    FileFormat.PGPASS: r"(?:.*/)?\.pgpass",
    FileFormat.ASSIGNMENTS: (
        rf"(?!(?:{_SOURCE_FILE})$)(?:.*/)?(?:"
        r"\.env(?:rc)?(?:[-._~ ][^/]*)?|[^/]*\.env(?:[.~][^/]*)?|env\.[^/]+"
        r"|\.env(?:s|s/[^/]+)?/[^/]+|\.flaskenv|\.dev\.vars(?:\.[^/]+)?|\.secrets?(?:\.[^/]+)?"
        r"|\.git-credentials|credentials|kubeconfig|\.npmrc|\.yarnrc(?:\.yml)?|\.pypirc"
        r"|\.s3cfg|\.my\.cnf|\.terraformrc|\.sentryclirc"
        r"|[^/]*\.tfvars(?:\.json)?|[^/]*\.tfstate(?:\.backup)?|\.docker/config\.json|auth\.json"
        r"|(?:local|gradle|key|keystore)\.properties|local\.settings\.json|appsettings\.[^/]*json"
        rf"|[^/]*(?:secret|credential|service[-_]?account)[^/]*{_CONFIG}|token\.json"
        rf")|{_SECRETS_DIRECTORY}[^/]+{_CONFIG}"
    ),
    FileFormat.SINGLE_VALUE: (
        r".*\.(?:key|secret|token)|(?:.*/)?(?:\.vault[-_]?pass[^/]*|[^/]*(?:password|token)\.txt)"
        rf"|{_SECRETS_DIRECTORY}[^/.]+(?:\.txt)?"
    ),
    FileFormat.PRIVATE_KEY: r".*(?:\.(?:pem|p8|asc|json)|[-_](?:key|rsa|dsa|ecdsa|ed25519)[^/.]*)",
}
_PATH_PATTERN = re.compile(
    "|".join(f"(?P<{key.name}>{pattern})" for key, pattern in _PATTERNS_BY_FORMAT.items()),
    re.IGNORECASE | re.DOTALL,
)
_SAMPLE_NAME = re.compile(r"(?i)(?:^|[-._])(?:example|sample|template|dist|tpl|tmpl)(?:$|\.)")


def detect_format(path: str) -> FileFormat | None:
    match = _PATH_PATTERN.fullmatch(path)
    return FileFormat[match.lastgroup] if match and match.lastgroup else None


def is_sample(path: str) -> bool:
    """A file such as .env.example is written to be shared, even before it is tracked."""
    return bool(_SAMPLE_NAME.search(basename(path)))


def is_exempt(path: str, patterns: Sequence[str]) -> bool:
    """A pattern with a slash matches from the project's root, and any other at every depth."""
    return any(
        fnmatchcase(f"/{path}/", f"{pattern}/*")
        if "/" in pattern
        else any(fnmatchcase(name, pattern) for name in path.split("/"))
        for pattern in patterns
    )
