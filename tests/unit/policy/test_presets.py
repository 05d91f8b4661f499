import re

import pytest

from clide.catalog.providers import load_presets
from clide.lib.denials.attempt import parse_attempt
from clide.lib.denials.explanation import explain_attempt
from clide.policy import go_modules
from clide.policy.allowlist import Policy
from clide.policy.builder import build_policy
from clide.policy.presets import expand_preset, get_preset_state
from clide.policy.syntax import parse_entry_list

GO_PROJECT = {"@go": "api/go.mod", "vanity.test/Owner/mod": "go.sum", "github.com/a/b": "go.sum"}
ALL_PRESETS = " ".join(f"@{name}" for name in load_presets())
REGISTRIES = {
    "conda": ["https://mirror.test/conda-forge"],
    "npm": ["https://mirror.test"],
    "repository_managers": ["https://mirror.test"],
}


def create_policy(allowlist="", ecosystems=GO_PROJECT):
    listing = parse_entry_list(allowlist)
    listing.ecosystems = ecosystems
    return Policy.from_json(build_policy(listing, [], REGISTRIES).to_json())


def explain_url(policy, url, method=None):
    return explain_attempt(policy, parse_attempt(url, method))


@pytest.mark.parametrize("name", load_presets())
def test_preset_has_only_reads_and_known_queries(name):
    for entry in expand_preset(name, ["https://mirror.test"], ""):
        is_query = re.search("/security/|/security-advisories/|/paths-info/", entry.rule.path)
        assert entry.rule.methods == ("GET",) or is_query, entry


@pytest.mark.parametrize(
    "url",
    [
        "proxy.golang.org/stranger.test/data/@v/list",
        "proxy.golang.org/github.com.stranger.test/data/@latest",
        "proxy.golang.org/github.com/../stranger.test/@latest",
        "proxy.golang.org/github.com/%2e%2e/stranger.test/@latest",
        "proxy.golang.org/vanity.test/%21owner/mod/data/@v/list",
        "proxy.golang.org/vanity.test/%21owner/mod-data/@v/list",
        "proxy.golang.org/sumdb/sum.golang.org/lookup/stranger.test/data@v1.0.0",
        "sum.golang.org/lookup/stranger.test/data@v1.0.0",
        "sum.golang.org/lookup/github.com.stranger.test/data@v1.0.0",
        "storage.googleapis.com/stranger/data",
        "storage.googleapis.com/chrome-for-testing-public-stranger/data",
        "huggingface.co/spaces/stranger/app/resolve/main/data",
        "huggingface.co/api/spaces/stranger/app",
        "stranger-app.hf.space/data",
        "router.huggingface.co/v1/models",
        "mirror.test/api/go/all/stranger.test/data/@v/list",
        "mirror.test/api/go/all/stranger.test/data/%40latest",
        "jitpack.io/com/github/stranger/data/1/data.pom",
        "esm.sh/gh/stranger/data",
    ],
)
def test_no_preset_allows_a_request_that_reaches_a_third_party(url):
    assert not explain_url(create_policy(ALL_PRESETS), url).allowed


@pytest.mark.parametrize(
    "url",
    [
        "proxy.golang.org/github.com/%21burnt%21sushi/toml/@v/v1.0.0.zip",
        "proxy.golang.org/vanity.test/%21owner/mod/@v/list",
        "proxy.golang.org/vanity.test/%21owner/mod/@latest",
        "sum.golang.org/lookup/vanity.test/!owner/mod@v1.0.0",
        "sum.golang.org/lookup/cloud.google.com/go@v0.1.0",
        "sum.golang.org/lookup/golang.org/toolchain@v0.0.1-go1.24.0.linux-amd64",
    ],
)
def test_detected_go_preset_allows_code_hosts_and_recorded_modules(url):
    assert explain_url(create_policy(), url).origin == "Go (@go for api/go.mod)"
    assert not explain_url(create_policy("!@go"), url).allowed
    assert not explain_url(create_policy(ecosystems={}), url).allowed


@pytest.mark.parametrize(
    ("preset", "request_text"),
    [
        ("composer", "GET packagist.org/providers/psr/log-implementation.json"),
        ("composer", "GET packagist.org/packages/list.json"),
        ("composer", "GET repo.packagist.org/p2/psr/log~dev.json"),
        ("cypress", "GET cdn.cypress.io/desktop/15.18.0/linux-x64/cypress.zip"),
        ("electron", "GET www.electronjs.org/headers/v30.0.0/node-v30.0.0-headers.tar.gz"),
        ("huggingface", "GET huggingface.co/api/models/owner/model/xet-read-token/main"),
        ("huggingface", "GET cas-server.xethub.hf.co/v1/reconstructions/e0aa"),
        ("huggingface", "HEAD huggingface.co/gpt2/resolve/main/config.json"),
        ("huggingface", "POST huggingface.co/api/datasets/squad/paths-info/main"),
        ("nuget", "GET api.nuget.org/v3-vulnerabilities/2025.11.17/vulnerability.base.json"),
        ("playwright", "GET cdn.playwright.dev/builds/cft/161.0.8219.4/linux64/chrome-linux64.zip"),
    ],
)
def test_preset_allows_a_request_of_its_client(preset, request_text):
    method, url = request_text.split()
    assert explain_url(create_policy(f"@{preset}"), url, method).allowed


def test_go_proxy_on_the_npm_mirror_is_allowed_once_listed():
    url = "mirror.test/api/go/all/a.test/b/@v/list"
    assert explain_url(create_policy("GET:mirror.test/api/go/*"), url).allowed


def test_revoked_module_loses_its_checksum_lookup():
    policy = create_policy("!GET:proxy.golang.org/vanity.test/%21owner/mod/@*")
    assert not explain_url(policy, "sum.golang.org/lookup/vanity.test/!owner/mod@v1.0.0").allowed


@pytest.mark.parametrize(
    ("path", "expected"),
    [("vanity.test/%21owner/mod/package", True), ("vanity.test", True), ("vanity.test/b", False)],
)
def test_only_paths_above_and_below_a_module_are_probes(path, expected):
    line = f"GET:proxy.golang.org:443/{path}/@v/list"
    patterns = go_modules.list_probe_patterns(create_policy().entries)
    assert any(re.search(pattern, line) for pattern in patterns) == expected


def test_denied_preset_leaves_other_presets_on_a_shared_host():
    policy = create_policy("@playwright !@go")
    assert explain_url(policy, "storage.googleapis.com/chrome-for-testing-public/a").allowed
    assert not explain_url(policy, "storage.googleapis.com/proxy-golang-org-prod/a").allowed
    assert [get_preset_state(policy.entries, n) for n in ("playwright", "go", "rust")] == [
        True,
        False,
        None,
    ]


def test_denied_conda_preset_leaves_npm_on_the_same_mirror():
    policy = create_policy("!@conda")
    assert explain_url(policy, "mirror.test/express").allowed
    assert not explain_url(policy, "mirror.test/conda-forge/noarch/repodata.json").allowed


def test_detected_preset_keeps_a_passthrough_entry_effective():
    policy = create_policy("passthrough:nodejs.org", {"@node": "package.json"})
    assert explain_url(policy, "nodejs.org/api/").route == "passed"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("index.crates.io", "@rust"),
        ("https://services.gradle.org/distributions/gradle-9.0-bin.zip", "@maven"),
        ("us.aws.cdn.hf.co", "@huggingface"),
        ("storage.googleapis.com/chrome-for-testing-public/1/a.zip", "@playwright"),
        ("proxy.golang.org/new.test/%21a/@v/v1.0.0.zip", "GET:proxy.golang.org/new.test/%21a/@*"),
        ("sum.golang.org/lookup/new.test/!a@v1.0.0", "GET:proxy.golang.org/new.test/%21a/@*"),
        ("index.crates.io:22", "index.crates.io:22"),
        ("https://nodejs.org/api/fs.html", "nodejs.org"),
    ],
)
def test_denial_suggests_the_narrowest_entry_that_allows_it(url, expected):
    assert explain_url(create_policy(), url).allow == expected
    assert explain_url(create_policy(expected), url).allowed


def test_denied_preset_is_not_suggested():
    assert explain_url(create_policy("!@rust"), "index.crates.io").allow is None
