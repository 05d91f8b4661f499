import pytest

from clide.runtime import paths
from clide.util.errors import LimitExceededError
from entrypoint.provision import grants


def test_grant_over_limit_is_rejected_and_stored_grants_remain(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "GRANTS", tmp_path / "grants.json")
    monkeypatch.setattr("os.fchown", lambda *_: None)  # Only root may.
    max_grants = [grants.Grant(f"host{n}.test", None) for n in range(grants.MAX_GRANT_COUNT)]
    grants.require_within_limit(len(max_grants))
    grants.write_grants(max_grants)
    with pytest.raises(LimitExceededError, match="Move some to CLIDE_ALLOWED_HOSTS"):
        grants.require_within_limit(len(max_grants) + 1)
    assert grants.read_grants() == max_grants
