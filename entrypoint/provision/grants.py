"""Allowlist entries that were granted at run time. Only the firewall controller writes them."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import inf

from clide.lib.auth.revocation_log import record_revocations
from clide.runtime import paths
from clide.util.errors import ClideError, LimitExceededError, StorageError
from entrypoint.common import files

MAX_GRANT_COUNT = 1000
_VERSION = 1


@dataclass(frozen=True)
class Grant:
    entry: str
    expires: float | None

    def covers_grant(self, other: "Grant") -> bool:
        """Return whether `other` is for the same entry, and expires no later."""
        return self.entry == other.entry and (self.expires or inf) >= (other.expires or inf)


def read_grants() -> list[Grant]:
    """Return the stored grants that have not expired."""
    try:
        stored = json.loads(paths.GRANTS.read_text())
        if stored["version"] != _VERSION:
            raise ValueError
        return filter_unexpired_grants([Grant(**grant) for grant in stored["grants"]])
    except FileNotFoundError:
        return []
    except (ValueError, KeyError, TypeError):
        raise StorageError(
            f"{paths.GRANTS} in the state volume is damaged or from a newer clide."
            " Update clide, or delete that file."
        ) from None


def filter_unexpired_grants(grants: list[Grant]) -> list[Grant]:
    return [grant for grant in grants if grant.expires is None or grant.expires > time.time()]


def require_within_limit(grant_count: int) -> None:
    if grant_count > MAX_GRANT_COUNT:
        raise LimitExceededError(
            f"There are {MAX_GRANT_COUNT} grants already. Move some to CLIDE_ALLOWED_HOSTS."
        )


def write_grants(grants: list[Grant]) -> None:
    stored = {"version": _VERSION, "grants": [asdict(grant) for grant in grants]}
    with suppress(ClideError):  # A damaged file grants nothing, so nothing is revoked.
        record_revocations(paths.GRANTS, [old.entry for old in read_grants() if old not in grants])
    files.write_file(paths.GRANTS, json.dumps(stored), mode=0o600, durable=True)
