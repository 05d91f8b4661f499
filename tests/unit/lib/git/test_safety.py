import pytest

from clide.lib.git.config_syntax import Setting
from clide.lib.git.safety import is_safe_setting


@pytest.mark.parametrize(
    ("url", "is_safe"),
    [
        ("https://user:pa$s@example.test:8443/a.git", True),
        ("git@example.test:a/b.git", True),
        ("ssh://git@[::1]:22/a", True),
        ("../a b/c:d", True),
        ("origin", True),
        ("ext::sh -c x", False),
        ("helper://a", False),
        ("-oProxyCommand=x:a", False),
        ("ssh://-oProxyCommand=x/a", False),
        ("ssh://%60x%60/a", False),
        ("`x`.example.test:a", False),
    ],
)
def test_url_is_safe_only_with_builtin_transport(url, is_safe):
    for key in ("remote.o.url", "branch.a.b.remote", "submodule.s.url"):
        assert is_safe_setting(Setting(key, url)) == is_safe


@pytest.mark.parametrize(
    ("key", "value", "is_safe"),
    [
        ("alias.l", "log --oneline --graph", True),
        ("alias.l", "log --output=.git/config", False),
        ("alias.r", "rebase -x y", False),
        ("submodule.s.update", "rebase", True),
        ("core.fsmonitor", "false", True),
        ("core.hookspath", "/dev/null", True),
        ("pager.log", "x", False),
        ("pull.twohead", "x", False),
        ("credential.helper", "store", False),
        ("protocol.ext.allow", "always", False),
        ("key.of-a-later-git", "x", False),
    ],
)
def test_only_listed_keys_and_values_are_safe(key, value, is_safe):
    assert is_safe_setting(Setting(key, value)) == is_safe
