"""The panel offers TLS passthrough for a client that rejects the box's CA."""

import pytest
from playwright.sync_api import expect

from tests.browser.panel.panel_page import PanelPage

ENTRY = "passthrough:allowed.test"


@pytest.mark.slow
def test_allow_button_grants_passthrough_with_caution(panel_page: PanelPage) -> None:
    # The first certificate is CLIDE_EXTRA_CA, and the second the box's own.
    panel_page.terminal.run_command(
        "openssl x509 -in $NODE_EXTRA_CA_CERTS -out /tmp/origin-ca.pem; echo saved"
    )
    curl = "curl -so /dev/null -w '%{http_code}' --cacert /tmp/origin-ca.pem https://allowed.test/"
    assert panel_page.terminal.run_command(curl) == "000"
    row = panel_page.get_row("Blocked", ENTRY)
    expect(row).to_contain_text("the client rejected the box's certificate")
    expect(row).to_contain_text("Caution: stops checking and logging requests to allowed.test")
    panel_page.click_button(row, "Allow for an hour")
    expect(panel_page.get_row("Allowlist", ENTRY)).to_contain_text("left")
    assert panel_page.terminal.run_command(curl) == "200"
    expect(panel_page.get_row("Blocked", ENTRY)).to_have_count(0)
