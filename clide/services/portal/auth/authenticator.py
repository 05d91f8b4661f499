"""Authenticates a request by token, session cookie or password."""

import hmac
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.lib.auth import token_format, tokens
from clide.lib.auth.rate_limiter import RateLimiter
from clide.lib.http.origins import is_same_origin, is_trusted_host
from clide.lib.http.request_info import Credentials, RequestInfo
from clide.lib.portal_config import Login, PortalConfig
from clide.services.portal.api import PRIMARY_USER_ID, Caller
from clide.services.portal.auth.accounts import Account, AccountRegistry, HashQueueFullError
from clide.services.portal.auth.cookies import (
    ChallengeTracker,
    LoginCookies,
    LoginMarker,
    build_challenge_header,
)
from clide.services.portal.auth.sessions import SessionStore, derive_csrf_token, derive_session_id
from clide.util.errors import quote_text

MAX_LOGIN_FAILURES = 10
LOGIN_FAILURE_WINDOW_SECONDS = 5 * 60
MAX_LOGGED_REJECTIONS = 30
REJECTION_WINDOW_SECONDS = 60

ANONYMOUS_CALLER = Caller("anyone", "operator", PRIMARY_USER_ID)


@dataclass(frozen=True)
class AuthContext:
    """A successful authentication, stored in `scope["auth_context"]`."""

    caller: Caller
    # Takes the current time. A running request is cancelled once this returns False.
    is_valid_at: Callable[[float], bool] = lambda _: True
    expires: float | None = None
    # None for a bearer token, which a browser never sends automatically.
    csrf_token: str | None = field(default=None, repr=False)
    # Ends the session, and returns the Set-Cookie header that removes it.
    log_out: Callable[[], str] | None = None
    set_cookies: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class AuthRejection:
    status: int
    message: str
    headers: dict[str, str] = field(default_factory=dict)


# A Basic challenge would make a browser send cached credentials or prompt.
_BEARER_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="clide"'}
NO_SESSION = AuthRejection(
    401,
    "You are not logged in. Load the page, or send a token from `clide token add`.",
    _BEARER_CHALLENGE,
)
INVALID_TOKEN = AuthRejection(
    401, "That token is unknown, expired or revoked. See `clide token list`.", _BEARER_CHALLENGE
)


class LoginAuditLogger:
    def __init__(self, audit_logger: AuditLogger) -> None:
        self._audit_logger = audit_logger
        self._rejection_limiter = RateLimiter(MAX_LOGGED_REJECTIONS, REJECTION_WINDOW_SECONDS)

    def record_login(self, request: RequestInfo, user: str) -> None:
        self._audit_logger.record_event("login", "allowed", client=request.client, user=user)

    def record_logout(self, request: RequestInfo, user: str) -> None:
        self._audit_logger.record_event("login", "ended", client=request.client, user=user)

    def record_failed_login(self, request: RequestInfo, reason: str) -> None:
        """Omits the user name, which may be a password typed into the wrong field."""
        self._audit_logger.record_event("login", "refused", client=request.client, reason=reason)

    def record_rejection(self, request: RequestInfo, now: float, reason: str) -> None:
        """Rate-limited, since any web page can make a browser cause a rejection."""
        if not self._rejection_limiter.get_lockout_seconds(request.client_network, now):
            self.record_failed_login(request, reason)
            if self._rejection_limiter.record_failure(request.client_network, now):
                self.record_failed_login(
                    request, f"too many refusals, unlogged for {REJECTION_WINDOW_SECONDS} s"
                )


_LOGIN_PROMPT = "Log in with your name and password."
_TOO_MANY_LOGINS = AuthRejection(
    429, "Too many logins at once. Try again in 5 seconds.", {"Retry-After": "5"}
)


class SessionAuthenticator:
    """Exchanges a password for a session, and authenticates later requests by its cookie."""

    def __init__(self, login: Login, config: PortalConfig, login_audit: LoginAuditLogger) -> None:
        self._lifetime_seconds = config.session_seconds
        self._login_audit = login_audit
        self._accounts = AccountRegistry(login, Path(config.changed_login), Path(config.access))
        self._sessions = SessionStore(Path(config.scratch), config.session_seconds)
        self._challenges = ChallengeTracker()
        self._login_limiter = RateLimiter(MAX_LOGIN_FAILURES, LOGIN_FAILURE_WINDOW_SECONDS)

    def authenticate_cookie(
        self, request: RequestInfo, cookies: LoginCookies, now: float
    ) -> AuthContext | None:
        for secret in request.get_cookie_values(cookies.session_name):
            if context := self._load_session(secret, request, cookies, now):
                return context
        return None

    async def authenticate_password(
        self, request: RequestInfo, cookies: LoginCookies, now: float, *, creates_session: bool
    ) -> AuthContext | AuthRejection:
        if not request.is_navigation:
            return NO_SESSION
        if request.is_cross_origin:
            # A cross-site navigation has no Strict cookie, and its URL may contain wrong
            # credentials that would lock the user out. A same-site reload without them fixes both.
            bare_url = f"//{request.host_header}{request.path}"
            return AuthRejection(403, "Opening the box…", {"Refresh": f"0; url={bare_url}"})
        marker = LoginMarker.from_cookies(request.get_cookie_values(cookies.marker_name))
        has_credentials = request.credentials is not None
        if (
            marker
            and creates_session
            and self._challenges.should_challenge(marker, has_credentials=has_credentials)
        ):
            challenged_marker = LoginMarker(
                self._challenges.get_realm(marker), marker.session_id, was_challenged=True
            )
            headers = build_challenge_header(challenged_marker.realm) | {
                "Set-Cookie": cookies.build_marker_cookie(str(challenged_marker))
            }
            return AuthRejection(401, _LOGIN_PROMPT, headers)
        realm = self._challenges.get_realm(marker)
        challenge = AuthRejection(401, _LOGIN_PROMPT, build_challenge_header(realm))
        if request.credentials is None:
            return challenge
        account = await self._verify_credentials(request, request.credentials, now)
        if not isinstance(account, Account):
            return account or challenge
        if not creates_session:
            return AuthContext(account.caller)
        if marker:  # This browser could no longer log out of the old session.
            self._sessions.delete_session(marker.session_id)
        self._login_audit.record_login(request, account.caller.user)
        secret, session = self._sessions.create_session(account, now)
        if not (context := self._load_session(secret, request, cookies, now)):
            return challenge
        marker_cookie = cookies.build_marker_cookie(str(LoginMarker(realm, session.id)))
        return replace(
            context,
            set_cookies=(
                cookies.build_session_cookie(secret, self._lifetime_seconds),
                marker_cookie,
            ),
        )

    async def _verify_credentials(
        self, request: RequestInfo, credentials: Credentials, now: float
    ) -> Account | AuthRejection | None:
        if lockout_seconds := math.ceil(
            self._login_limiter.get_lockout_seconds(request.client_network, now)
        ):
            message = (
                f"Too many wrong passwords from your address. Try again in {lockout_seconds}"
                " seconds."
            )
            return AuthRejection(429, message, {"Retry-After": str(lockout_seconds)})
        # Counted before hashing, or concurrent attempts would all bypass the limit.
        starts_lockout = self._login_limiter.record_failure(request.client_network, now)
        reason, rejection = "wrong credentials", None
        try:
            account = await self._accounts.verify_credentials(credentials)
        except HashQueueFullError:
            account, reason, rejection = None, "too many logins at once", _TOO_MANY_LOGINS
        if account:
            self._login_limiter.remove_failure(request.client_network, now)
            return account
        self._login_audit.record_failed_login(request, reason)
        if starts_lockout:
            self._login_audit.record_failed_login(
                request, f"too many guesses, blocked for {LOGIN_FAILURE_WINDOW_SECONDS} s"
            )
        return rejection

    def _load_session(
        self, secret: str, request: RequestInfo, cookies: LoginCookies, now: float
    ) -> AuthContext | None:
        session = self._sessions.find_session(derive_session_id(secret), now)
        if session is None or not self._is_session_valid(session.id, now):
            return None

        def log_out() -> str:
            self._sessions.delete_session(session.id)
            self._login_audit.record_logout(request, session.account.caller.user)
            return cookies.build_session_cookie("", 0)

        is_valid_at = partial(self._is_session_valid, session.id)
        return AuthContext(
            session.account.caller, is_valid_at, session.expires, derive_csrf_token(secret), log_out
        )

    def _is_session_valid(self, session_id: str, now: float) -> bool:
        session = self._sessions.find_session(session_id, now)
        if session is None:
            return False
        return self._accounts.find_account(session.account.caller.user) == session.account


class PortalAuthenticator:
    def __init__(self, config: PortalConfig, audit_logger: AuditLogger) -> None:
        self._config = config
        self._login_audit = LoginAuditLogger(audit_logger)
        self._session_authenticator = (
            SessionAuthenticator(config.login, config, self._login_audit) if config.login else None
        )
        self._tokens = tokens.open_token_store(Path(config.access))
        self._anonymous_context = AuthContext(ANONYMOUS_CALLER, csrf_token=secrets.token_hex(32))

    async def authenticate_request(
        self, request: RequestInfo, now: float
    ) -> AuthContext | AuthRejection:
        target = request.target_origin
        if target is None or not is_trusted_host(target.host, self._config.hosts):
            name = quote_text(target.host if target else request.host_header)
            message = f"Untrusted host {name}. Add it to CLIDE_TRUSTED_HOSTS."
            return self._reject_request(request, now, "untrusted host", message)
        # An authenticating reverse proxy may forward a bearer token of its own.
        if request.bearer_token.startswith(token_format.TOKEN_PREFIX):
            return self._authenticate_token(request, now)
        if not self._has_trusted_origin(request):
            message = "Origin must match Host. To let another site in, set CLIDE_TRUSTED_ORIGINS."
            return self._reject_request(request, now, "foreign origin", message)
        result = await self._authenticate_browser(
            request, LoginCookies(target, self._config.base_path), now
        )
        if (
            isinstance(result, AuthContext)
            and request.is_mutation
            and not _has_valid_csrf_token(request, result)
        ):
            message = "This method needs the header X-CSRF-Token. Get its value from api/session."
            return self._reject_request(request, now, "no CSRF token", message)
        return result

    def _has_trusted_origin(self, request: RequestInfo) -> bool:
        if request.origin is None:
            return not request.is_websocket
        return request.origin in self._config.origins or is_same_origin(
            request.origin, request.scheme, request.host_header, self._config.hosts
        )

    def _authenticate_token(self, request: RequestInfo, now: float) -> AuthContext | AuthRejection:
        if not (
            match := tokens.find_token(self._tokens.get_cached_records(), request.bearer_token, now)
        ):
            self._login_audit.record_rejection(request, now, "unknown token")
            return INVALID_TOKEN
        name, token = match
        return AuthContext(
            # A user name cannot contain a colon.
            Caller(f"token:{name}", token.role, token.sha256),
            lambda check_time: (
                token.is_unexpired(check_time)
                and self._tokens.get_cached_records().get(name) == token
            ),
            token.expires,
        )

    async def _authenticate_browser(
        self, request: RequestInfo, cookies: LoginCookies, now: float
    ) -> AuthContext | AuthRejection:
        if self._session_authenticator is None:
            return self._anonymous_context
        if context := self._session_authenticator.authenticate_cookie(request, cookies, now):
            return context
        if request.is_websocket:
            return self._reject_request(request, now, "no session", NO_SESSION.message)
        base = self._config.base_path
        # A password is accepted only on these paths, so a cached one grants access to nothing else.
        if request.is_mutation or request.path not in ("/", base, f"{base}/"):
            return NO_SESSION
        return await self._session_authenticator.authenticate_password(
            request, cookies, now, creates_session=request.path == f"{base}/"
        )

    def _reject_request(
        self, request: RequestInfo, now: float, reason: str, message: str
    ) -> AuthRejection:
        self._login_audit.record_rejection(request, now, reason)
        return AuthRejection(403, message)


def _has_valid_csrf_token(request: RequestInfo, context: AuthContext) -> bool:
    return context.csrf_token is not None and hmac.compare_digest(
        request.csrf_token.encode(), context.csrf_token.encode()
    )
