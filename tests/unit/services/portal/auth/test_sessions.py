from pathlib import Path

from clide.services.portal.api import Caller
from clide.services.portal.auth.accounts import Account
from clide.services.portal.auth.sessions import (
    MAX_SESSIONS_PER_USER,
    SessionStore,
    derive_csrf_token,
    derive_session_id,
)

ANN = Account(Caller("ann", "operator", "a"), "1")
BOB = Account(Caller("bob", "viewer", "b"), "1")


def test_session_expires_after_lifetime(tmp_path: Path) -> None:
    sessions = SessionStore(tmp_path, 60)
    secret, session = sessions.create_session(ANN, now=100)
    assert sessions.find_session(derive_session_id(secret), now=159) == session
    assert sessions.find_session(derive_session_id(secret), now=160) is None


def test_reload_restores_only_active_sessions(tmp_path: Path) -> None:
    sessions = SessionStore(tmp_path, 60)
    (_, active), (_, deleted) = sessions.create_session(ANN, 0), sessions.create_session(ANN, 0)
    sessions.delete_session(deleted.id)
    (tmp_path / "session-cut-short").write_text('{"id":')
    reloaded = SessionStore(tmp_path, 60)
    assert (reloaded.find_session(active.id, 0), reloaded.find_session(deleted.id, 0)) == (
        active,
        None,
    )


def test_session_file_contains_no_secret(tmp_path: Path) -> None:
    secret, _ = SessionStore(tmp_path, 60).create_session(ANN, 0)
    (file,) = tmp_path.iterdir()
    assert secret not in file.name + file.read_text()
    assert derive_csrf_token(secret) not in file.name + file.read_text()


def test_session_limit_evicts_oldest_session_of_same_user(tmp_path: Path) -> None:
    sessions = SessionStore(tmp_path, 6000)
    _, other = sessions.create_session(ANN, 0)
    oldest, *rest = (
        sessions.create_session(BOB, now)[1] for now in range(MAX_SESSIONS_PER_USER + 1)
    )
    assert sessions.find_session(oldest.id, 1000) is None
    assert all(sessions.find_session(session.id, 1000) for session in (other, *rest))


def test_expired_sessions_leave_no_files(tmp_path: Path) -> None:
    sessions = SessionStore(tmp_path, 60)
    sessions.create_session(ANN, 0)
    sessions.create_session(BOB, 60)
    assert len(list(tmp_path.iterdir())) == 1


def test_session_that_cannot_be_saved_still_works(tmp_path: Path) -> None:
    sessions = SessionStore(tmp_path / "gone", 60)
    _, session = sessions.create_session(ANN, 0)
    assert sessions.find_session(session.id, 0) == session
