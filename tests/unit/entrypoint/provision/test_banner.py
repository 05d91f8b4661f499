import re

import pytest

from clide.runtime import paths
from entrypoint.provision import banner
from entrypoint.provision.grants import Grant
from entrypoint.provision.plan import Plan, validate_settings


@pytest.mark.parametrize(
    ("configured", "granted", "expected_entries", "expected_exceptions"),
    [
        ("a.test b.test", "c.test !a.test", ["b.test", "c.test"], []),
        ("*.a.test x.a.test", "!x.a.test", ["*.a.test"], ["x.a.test"]),
        ("a.test !a.test:80 !z.test", "", ["a.test"], ["a.test:80"]),
        ("a.test", "!api.github.com", ["a.test"], ["api.github.com"]),
    ],
)
def test_banner_lists_only_entries_in_force(
    tmp_path, monkeypatch, configured, granted, expected_entries, expected_exceptions
):
    monkeypatch.setattr(paths, "REGISTRIES", tmp_path / "registries.json")
    paths.REGISTRIES.write_text("{}")
    settings = validate_settings({"TTYD_NO_AUTH": "1", "CLIDE_ALLOWED_HOSTS": configured})
    plan = Plan.from_settings(settings, [Grant(entry, None) for entry in granted.split()])
    text = banner.render_banner(plan.settings, plan.policy, plan.accounts)
    reachable = re.findall(r"Reachable\S* +(.*)", text)[0].split(", ")
    assert [item for item in reachable if re.search(r"\.test|grant|!", item)] == expected_entries
    assert re.findall(r"Except (.*)\.", text) == expected_exceptions
