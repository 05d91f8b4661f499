import json

from clide.lib.workspace.tree import FILE, File
from clide.sidecar.gitwatch.store import Finding, WatcherStore


def test_last_twenty_hook_versions_are_retained(tmp_path):
    store = WatcherStore(tmp_path)
    for number in range(25):
        store.trust_file("hook", File(FILE, b"%d" % number))
        store.save_state()
    store = WatcherStore(tmp_path)
    retained = [
        int(store.read_version(version).content) for version in store.get_record("hook").versions
    ]
    assert retained == list(range(5, 25))
    assert len(list((tmp_path / "contents").iterdir())) == 20


def test_findings_past_32_mib_are_counted_and_not_listed(tmp_path):
    store, file = WatcherStore(tmp_path), File(FILE, bytes(1 << 20))
    for number in range(34):
        store.add_finding(Finding(str(number), "", file.version, 1 << 20, "hook"), file.content)
    assert (len(store.state.findings), store.state.unlisted_count) == (32, 2)


def test_version_1_state_round_trips_with_the_same_keys(tmp_path):
    version, setting = ["file", "digest", 0o755], ["alias.x", "!true"]
    record = {
        "versions": [version],
        "current": version,
        "settings": [setting],
        "active": [setting],
        "is_copy": True,
    }
    finding = {
        "path": ".git/config",
        "what": "description",
        "version": version,
        "size": 1,
        "form": "settings",
        "lost_from": "nested",
        "time": 2,
        "taken_from": "digest",
    }
    state = {
        "version": 1,
        "own": {".git/config": record},
        "findings": {"id": finding},
        "unlisted": 3,
        "calm": {"after_run": 4, "after_undo": 5, "since": 6, "until": 7},
    }
    state_path = tmp_path / "state.json"
    state_path.write_text(json.dumps(state))
    store = WatcherStore(tmp_path)
    state_path.unlink()
    store.is_dirty = True
    store.save_state()
    assert json.loads(state_path.read_text()) == state
