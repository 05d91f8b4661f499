"""The policy lookups and denials of the forge handlers."""

from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.policy.entry import HTTPS, REMOTE_ORIGIN
from clide.policy.repositories import format_entry, is_repository_writable
from clide.policy.rule import format_request_line
from clide.services.inspector.messages import DenialError, Request
from clide.util.errors import quote_text

# A field's name comes from the body, and goes to the audit log.
MAX_FIELD_LENGTH = 80


class WriteAccess:
    """What one request may write to on the git host `host`.

    An operator's request rule for its method and path allows all but a `!repo:` entry.
    """

    def __init__(self, policy: Policy, request: Request, host: str) -> None:
        self._policy, self._request, self._host = policy, request, host
        line = format_request_line(request.method, request.host, request.port, request.path)
        self._has_request_rule = any(
            entry.rule and not entry.removes and entry.request_matcher.search(line)
            for entry in policy.find_entries(request.host)
        )
        self._entries = [entry for entry in policy.repository_entries if entry.host == host]
        self.is_unrestricted = self._has_request_rule and not any(e.removes for e in self._entries)

    def list_remotes(self) -> list[str]:
        """Return the writable repositories that were recorded from the project's git remotes."""
        repositories = (
            str(entry.repository) for entry in self._entries if entry.origin == REMOTE_ORIGIN
        )
        return [name for name in repositories if not self.is_denied(name)]

    def is_denied(self, repository: str) -> bool:
        """Whether a `!repo:` entry covers `repository`."""
        entry = self._policy.decide_repository(self._host, repository).entry
        return bool(entry and entry.removes)

    def is_writable(self, repository: str) -> bool:
        # A wildcard entry would also cover a malformed name, such as `owner/../other/name`.
        if not self._get_entry(repository):
            return False
        if self._has_request_rule:
            return not self.is_denied(repository)
        return is_repository_writable(self._policy, self._host, repository)

    def require_writable(self, repository: str, field: str) -> None:
        if self.is_writable(repository):
            return
        if entry := self._get_entry(repository):
            detail = f"{field} targets {repository}. The operator can run `clide allow {entry}`"
        else:
            detail = (
                f"{field} targets {quote_text(repository)}, which is not a repository's full name"
            )
        raise DenialError(reasons.OTHER_REPOSITORY, detail, field=field, required_entry=entry)

    def require_request_rule(self, field: str, cause: str) -> None:
        """Sets no `required_entry`: the rule opens every repository, so it is not one click."""
        if self._has_request_rule:
            return
        request, field = self._request, field[:MAX_FIELD_LENGTH]
        port = "" if request.port == HTTPS.number else f":{request.port}"
        rule = f"{request.method}:{request.host}{port}{request.path}"
        detail = f"{field} {cause}. The operator can lift this check with the request rule {rule}"
        raise DenialError(reasons.WRITE_NOT_LISTED, detail, field=field)

    def _get_entry(self, repository: str) -> str:
        """`format_entry` also accepts a page's URL, of which it ignores the end."""
        entry = f"repo:{self._host}/{repository.lower()}"
        return entry if entry == format_entry(self._host, repository) else ""


def create_unresolved_denial(field: str, cause: str) -> DenialError:
    detail = f"for {field}, {cause}"
    return DenialError(reasons.TARGET_UNRESOLVED, detail, field=field[:MAX_FIELD_LENGTH])


def create_malformed_denial(detail: str) -> DenialError:
    return DenialError(reasons.BODY_MALFORMED, detail, status=400)
