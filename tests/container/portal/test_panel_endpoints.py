"""The panel API, on a dedicated box."""

import json

import jsonschema
import pytest
from openapi_spec_validator import validate

from clide.host.verify.waiting import wait_until
from tests.lab import probes
from tests.lab.panel_api import PanelClient

ALLOWLIST = "allowed.test inspected.test GET:inspected.test/* !secret.wild.test"
ALLOWLIST += " passthrough:ported.test"


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout(
        {"CLIDE_ALLOWED_HOSTS": ALLOWLIST, "GH_TOKEN": "github_pat_canary"}
    ) as created_box:
        yield created_box.up()
        assert "Traceback" not in created_box.read_logs()


@pytest.fixture
def panel(box):
    panel = PanelClient(box)
    yield panel
    while grant := panel.find_row("entries", origin="grant"):
        assert panel.post_action("revoke", entry=grant["entry"]) is None


def can_reach(box, name):
    return probes.run_curl(box, f"--fail https://{name}").succeeded


def test_allowing_blocked_name_is_reflected_in_cli_and_audit_log(box, panel):
    assert not can_reach(box, "unlisted.test")
    row = wait_until(lambda: panel.find_row("blocked", name="unlisted.test"))
    assert panel.post_action("allow", entry=row["entry"], seconds=3600) is None
    assert can_reach(box, "unlisted.test")
    assert not panel.find_row("blocked", name="unlisted.test")
    entry_row = panel.find_row("entries", entry="unlisted.test", origin="grant")
    assert 3500 < entry_row["expires"] - panel.get_view()["now"] <= 3600
    assert "by unlisted.test, from grant" in box.run_cli("explain", "unlisted.test").stdout
    assert "unlisted.test" in box.run_cli("status").stdout
    wait_until(
        lambda: box.read_audit_events(
            event="grant", verdict="made", entry="unlisted.test", seconds=3600
        )
    )


@pytest.mark.slow
def test_grants_revocations_and_dismissals_survive_a_restart(box, panel):
    assert not can_reach(box, "noise.test")
    row = wait_until(lambda: panel.find_row("blocked", name="noise.test"))
    assert panel.post_action("dismiss", id=row["id"]) is None
    assert panel.post_action("allow", entry="unlisted.test", seconds=0) is None
    assert panel.post_action("revoke", entry="allowed.test") is None
    box.run_compose("up", "--detach", "--no-build", "--force-recreate", "web")
    box.wait_until_healthy()
    panel.log_in()
    assert (can_reach(box, "unlisted.test"), can_reach(box, "allowed.test")) == (True, False)
    assert "by unlisted.test, from grant" in box.run_cli("explain", "unlisted.test").stdout
    assert not panel.find_row("blocked", name="noise.test")


@pytest.mark.parametrize("restore_method", ["panel", "command"])
@pytest.mark.slow
def test_revoked_entry_stays_denied_until_restored(box, panel, restore_method):
    assert panel.post_action("revoke", entry="allowed.test") is None
    assert not can_reach(box, "allowed.test")
    assert not panel.find_row("entries", entry="allowed.test")["revocable"]
    assert "Restore it" in panel.post_action("allow", entry="allowed.test", seconds=60)
    assert wait_until(lambda: panel.find_row("blocked", name="allowed.test"))["entry"] is None
    if restore_method == "panel":
        assert panel.post_action("revoke", entry="!allowed.test") is None
    else:
        assert box.run_cli("allow", "allowed.test", "--for", "1m").returncode == 1
        assert box.run_cli("allow", "allowed.test").returncode == 0
    assert can_reach(box, "allowed.test")
    assert not panel.find_row("entries", origin="grant")


def test_revoke_denies_entry_that_is_both_granted_and_in_env_file(box, panel):
    assert panel.post_action("allow", entry="allowed.test", seconds=0) is None
    assert panel.post_action("revoke", entry="allowed.test") is None
    assert not can_reach(box, "allowed.test")


@pytest.mark.parametrize(
    ("path", "body", "status", "expected_message"),
    [
        ("allow", {"entry": "secret.wild.test", "seconds": 0}, 409, "Remove it from .env"),
        ("allow", {"entry": "*.com", "seconds": 0}, 400, "every .com"),
        ("allow", {"entry": "a.test\nb.test", "seconds": 0}, 400, "not one entry"),
        ("allow", {"entry": "!a.test", "seconds": 0}, 400, "allows nothing"),
        ("allow", {"entry": "a.test", "seconds": -1}, 400, "seconds"),
        ("allow", {"entry": "a.test"}, 400, "seconds"),
        ("revoke", {"entry": "!secret.wild.test"}, 409, "comes from .env"),
        ("revoke", {"entry": "never.test"}, 404, "not in the allowlist"),
        ("dismiss", {"id": "0"}, 404, "no longer listed"),
        ("requests/0/decline", {}, 404, "No request"),
    ],
)
def test_invalid_change_returns_error_and_changes_nothing(
    panel, path, body, status, expected_message
):
    before = panel.get_view()["entries"]
    response = panel.http.post(f"api/{path}", json=body)
    assert response.status_code == status
    assert expected_message in response.json()["error"]
    assert panel.get_view()["entries"] == before


def test_approval_requires_the_displayed_entry(box, panel):
    box.run_as_agent("clide request unlisted.test --reason 'the docs' >/tmp/asked 2>&1 &")
    request = wait_until(
        lambda: panel.find_row("requests", entry="unlisted.test", reason="the docs")
    )
    path = f"requests/{request['id']}/approve"
    assert "is for unlisted.test" in panel.post_action(path, entry="other.test", seconds=60)
    assert not can_reach(box, "unlisted.test")
    assert panel.post_action(path, entry="unlisted.test", seconds=60) is None
    assert can_reach(box, "unlisted.test")
    assert panel.get_view()["requests"] == []
    wait_until(lambda: "for 1m" in box.run_as_agent("cat /tmp/asked").stdout)


@pytest.mark.parametrize("name", ["ported.test", "inspected.test"])
@pytest.mark.slow
def test_traffic_is_counted_once_across_reload(box, panel, name):
    def get_traffic_counters():
        row = panel.find_row("traffic", name=name) or {}
        return [row.get(field, 0) for field in ("connections", "sent", "received")]

    assert panel.post_action("allow", entry="first.test", seconds=60) is None
    before, upload_bytes = get_traffic_counters(), 1 << 20
    box.run_as_agent(f"head -c {upload_bytes} /dev/zero >/tmp/upload")
    assert probes.run_curl(
        box, f"--data-binary @/tmp/upload https://{name}/ https://{name}/"
    ).succeeded
    assert panel.post_action("allow", entry="second.test", seconds=60) is None
    connections, sent, received = (
        now - then for now, then in zip(get_traffic_counters(), before, strict=True)
    )
    assert connections == 1
    assert 2 * upload_bytes < sent < 2.05 * upload_bytes
    assert 0 < received < 0.05 * upload_bytes


def test_view_lists_key_names_and_healthy_services(panel):
    view = wait_until(lambda: (view := panel.get_view())["services"] and view)
    assert "canary" not in json.dumps(view)
    assert panel.find_row("keys", key="GH_TOKEN", source="key")
    problems = {service["name"]: service["problem"] for service in view["services"]}
    assert {"gateway", "keeper", "resolver", "ttyd"} <= problems.keys()
    assert set(problems.values()) == {None}


def test_invalid_env_file_is_reported(box, panel):
    box.write_env(CLIDE_ALLOWED_HOSTS="*.com")
    assert "every .com" in wait_until(lambda: panel.get_view()["problem"])
    box.write_env(CLIDE_ALLOWED_HOSTS=ALLOWLIST)
    wait_until(lambda: panel.get_view()["problem"] is None)


def test_openapi_document_is_valid_and_matches_responses(panel):
    document = panel.http.get("api/openapi.json").json()
    validate(document)
    assert all(op["summary"] for path in document["paths"].values() for op in path.values())
    response = document["paths"]["/api/panel"]["get"]["responses"]["200"]
    jsonschema.validate(
        panel.get_view(), document | response["content"]["application/json"]["schema"]
    )


def test_oversized_or_malformed_body_is_rejected(panel):
    for body, status in ((b" " * 70_000, 413), (b"[" * 60_000, 400), (b'{"entry": "\xff"}', 400)):
        response = panel.http.post("api/revoke", content=body)
        assert (response.status_code, list(response.json())) == (status, ["error", "code"])
