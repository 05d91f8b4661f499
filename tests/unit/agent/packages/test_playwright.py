import pytest

from clide.agent.packages import playwright
from clide.util.errors import ClideError


def test_failed_firefox_download_names_the_fix():
    with pytest.raises(ClideError, match="`clide request @playwright`"):
        playwright.complete_download("1", "/tmp/playwright-download-firefox-debian13-1.zip", "", "")
