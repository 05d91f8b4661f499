import pytest

from tests.unit.services.chat.bridge.harness import BridgeHarness


@pytest.fixture
def bridge(tmp_path, monkeypatch, caplog):
    yield BridgeHarness(tmp_path, monkeypatch)
    assert [record for record in caplog.get_records("call") if record.exc_info] == []
