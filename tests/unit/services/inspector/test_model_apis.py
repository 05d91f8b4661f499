"""The model handlers, reached by the shipped routes and run under the real policy."""

import asyncio
import json
import re
from functools import cache
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multidict import CIMultiDict

from clide.policy import reasons
from clide.policy.allowlist import Policy
from clide.policy.entry import HTTPS
from clide.policy.syntax import parse_entry
from clide.policy.unchecked_features import allows_codex_live_search
from clide.services.inspector.evaluation import evaluate_request, load_handler
from clide.services.inspector.messages import WEBSOCKET, DenialError, Request
from clide.services.inspector.models import schema
from clide.services.inspector.models.documents import MAX_REPAIR_COUNT
from clide.settings.model import Settings
from tests.lab.model_requests import (
    ANTHROPIC,
    CACHED,
    CHAT,
    GEMINI,
    GOOGLE,
    RESPONSES,
    SEARCH,
    UNCHECKED_CASES,
    create_contents,
    create_message,
    list_host_cases,
    list_mention_cases,
)

UNLISTED_CASES = list_host_cases("unlisted.test")
UNLISTED_URL = "https://unlisted.test/a"
ENTRIES = """
    allowed.test *.wild.test !bad.wild.test GET:files.test/public/* open.test !DELETE:open.test/*
    https://ported.test:8443 both.test GET:both.test/* 198.51.100.7:443 POST:shop.test/* shop.test
"""


@cache
def create_policy(entries):
    values = {
        "CLIDE_ALLOWED_HOSTS": entries,
        "CLIDE_OWN_LOGIN": "codex,gemini",
        "CLIDE_BROKERED_KEYS": "SHOP_KEY@shop.test",
        "SHOP_KEY": "shop-key-value",
    }
    policy = Settings.from_values(values).build_policy({"npm": ["https://registry.test"]})
    return Policy.from_json(policy.to_json())


def decide_request(method, endpoint, entries=""):
    host, _, path = endpoint.partition("?")[0].partition("/")
    address = ip_address("198.51.100.1")
    return create_policy(entries).decide_request(method, host, address, HTTPS, f"/{path}")


def get_forwarded_body(
    endpoint, body, entries="", *, method="POST", content_type="application/json"
):
    """Return the body that is forwarded."""
    assert decide_request(method, endpoint, entries).allowed
    policy = create_policy(entries)
    host, path, query = re.fullmatch(r"([^/]+)([^?]*)\??(.*)", endpoint).groups()
    line = f"{method}:{host}:443{path}"
    route = next(route for route in policy.inspector_routes if re.search(route.pattern, line))
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = CIMultiDict({"content-type": content_type})
    request = Request(method, host, 443, path, query, headers, body)
    context = SimpleNamespace(policy=policy)
    assert asyncio.run(evaluate_request(load_handler(route.handler), request, context)) is None
    return request.body


def get_denial(*arguments, **options):
    with pytest.raises(DenialError) as raised:
        get_forwarded_body(*arguments, **options)
    return raised.value


def is_allowed(endpoint, body, entries=ENTRIES):
    try:
        return get_forwarded_body(endpoint, body, entries) == json.dumps(body).encode()
    except DenialError as denial:
        if denial.reason != reasons.PROVIDER_CONTACTS_HOST:
            raise
        return False


def create_image_request(url):
    return {"input": [create_message({"type": "input_image", "image_url": url})]}


def create_connector_request(url, **fields):
    return {"tools": [{"type": "mcp", "server_url": url, **fields}]}


def get_case_id(case):
    return f"{case.endpoint.rpartition('/')[2]} {case.field}"


@pytest.mark.parametrize("case", UNLISTED_CASES, ids=get_case_id)
def test_field_is_allowed_only_when_its_host_is_listed(case):
    denial = get_denial(case.endpoint, case.body)
    assert (denial.reason, denial.field) == (reasons.PROVIDER_CONTACTS_HOST, case.field)
    assert denial.required_entry == "unlisted.test"
    assert f"{case.field} reaches unlisted.test" in str(denial)
    assert "CLIDE_ALLOWED_HOSTS" in str(denial)
    assert is_allowed(case.endpoint, case.body, "unlisted.test *.unlisted.test")


@pytest.mark.parametrize("case", UNCHECKED_CASES, ids=get_case_id)
def test_unchecked_feature_is_allowed_only_by_its_exact_rule(case):
    host = case.endpoint.partition("/")[0]
    denial = get_denial(case.endpoint, case.body, f"*:{host}/* POST:{case.endpoint}")
    assert (denial.reason, denial.field) == (reasons.FIELD_UNCHECKED, case.field)
    assert denial.required_entry == f"POST:{host}/clide-unchecked/{case.feature}"
    assert is_allowed(case.endpoint, case.body, denial.required_entry)


@pytest.mark.parametrize("method", ["POST", WEBSOCKET])
@pytest.mark.parametrize(
    "tool",
    [
        {"type": "web_search", "external_web_access": None},
        {"type": "web_search", "external_web_access": 0},
        {"type": "web_search", "external_web_access": [False]},
        {"type": "web_search", "externalWebAccess": False},
        {"type": "web_search", "external_web_access": True, "indexed_web_access": True},
        {"type": "web_search", "filters": {"allowed_domains": ["a.wild.test"]}},
        {"type": "web_search_2025_08_26", "external_web_access": True},
        {"type": "web_search_preview_2025_03_11", **CACHED},
    ],
)
def test_only_cached_search_tool_is_allowed(method, tool):
    def create_request(search_tool):
        return {"input": [{"type": "additional_tools", "tools": [search_tool]}]}

    denial = get_denial(RESPONSES, create_request(tool), ENTRIES, method=method)
    assert denial.field == "input[0].tools[0]"
    assert "external_web_access" in str(denial)
    assert denial.required_entry == "POST:api.openai.com/clide-unchecked/live_web_search"
    assert get_forwarded_body(
        RESPONSES, create_request({"type": "web_search", **CACHED}), method=method
    )


@pytest.mark.parametrize("endpoint", [SEARCH, "chatgpt.com/backend-api/codex/alpha/search"])
@pytest.mark.parametrize(
    "body",
    [
        {"input": "Open a page"},
        {"settings": {}},
        {"settings": [CACHED, {}]},
        {"settings": {"external_web_access": "indexed"}},
        {"settings": CACHED | {"External_Web_Access": True}},
        {"settings": CACHED, "Settings": None},
    ],
)
def test_only_cached_search_request_is_allowed(endpoint, body):
    assert get_denial(endpoint, body).reason in (reasons.FIELD_UNCHECKED, reasons.BODY_MALFORMED)
    assert is_allowed(endpoint, {"settings": {"external_web_access": "cached"}})


def test_search_model_is_recognized_by_its_base_name():
    assert get_denial(CHAT, {"model": "gpt-4o-mini-search-preview-2025-03-11"}).field == "model"
    assert is_allowed(CHAT, {"model": "ft:gpt-4.1:acme:search-ranker:a1"})
    assert is_allowed(RESPONSES, {"model": "o3-deep-research"})


@pytest.mark.parametrize(
    ("own_login", "hosts", "expected"),
    [
        ("", [], False),
        ("", ["api.openai.com"], True),
        ("codex", ["api.openai.com"], False),
        ("codex", ["api.openai.com", "chatgpt.com"], True),
    ],
)
def test_codex_live_search_needs_the_opt_in_on_each_of_its_hosts(own_login, hosts, expected):
    entries = " ".join(f"POST:{host}/clide-unchecked/live_web_search" for host in hosts)
    values = {"CLIDE_ALLOWED_HOSTS": entries, "CLIDE_OWN_LOGIN": own_login}
    assert allows_codex_live_search(Settings.from_values(values).build_policy({})) == expected


def test_allowed_feature_still_has_its_urls_checked():
    body = {"prompt": {"id": "a", "variables": {"a": {"image_url": UNLISTED_URL}}}}
    assert not is_allowed(RESPONSES, body, "POST:api.openai.com/clide-unchecked/prompt")


@settings(max_examples=15)
@given(st.text(max_size=8).map(UNLISTED_URL.__add__) | st.text(max_size=20))
def test_url_in_data_is_forwarded_unchanged(text):
    for case in list_mention_cases(text):
        assert is_allowed(case.endpoint, case.body, ""), case.endpoint


@pytest.mark.parametrize(
    ("url", "allows_download", "allows_connector"),
    [
        ("https://allowed.test", True, True),
        ("HTTP://Allowed.Test./a b?key=1#c", True, True),
        ("https://a.b.wild.test/@unlisted.test", True, True),
        ("https://ported.test:8443/", True, True),
        ("https://both.test/", True, True),
        ("https://198.51.100.7/", True, True),
        ("https://files.test/public/a.png?signature=1", True, False),
        ("https://open.test/a", True, False),
        ("https://registry.test/a", True, False),
        ("https://raw.githubusercontent.com/a/b/c.png", True, False),
        ("https://api.githubcopilot.com/mcp", True, False),
        ("https://shop.test/mcp", True, False),
        ("https://github.com/a?return_to=https://unlisted.test", False, False),
        (f"https://{GEMINI}?key=stranger", False, False),
        ("https://files.test/public/a?%61ccess_token=stranger", False, False),
        ("https://files.test/public/../private", False, False),
        ("https://files.test/private", False, False),
        ("https://wild.test/", False, False),
        ("https://bad.wild.test/", False, False),
        ("https://a.allowed.test/", False, False),
        ("https://ported.test/", False, False),
        ("https://allowed.test:8443/", False, False),
        ("https://allowed.test:65979/", False, False),
        ("https://198.51.100.8/", False, False),
        ("https://3325256711/", False, False),
        ("https://allowed.test@unlisted.test/", False, False),
        ("https://unlisted.test\\@allowed.test/", False, False),
        ("https://unlisted.test\\.wild.test/", False, False),
        ("https://unlisted.test%2f.wild.test/", False, False),
        ("https://unlisted.test\uff0f.wild.test/", False, False),
        ("https://allowed.test#@unlisted.test/", False, False),
        ("https://allowed.test?@unlisted.test/", False, False),
        ("https://allowed.test\t.unlisted.test/", False, False),
        ("https://allowed.test/\r\nHost: unlisted.test", False, False),
        ("https:unlisted.test", False, False),
        ("//unlisted.test", False, False),
        ("unlisted.test", False, False),
        ("gs://allowed.test/a", False, False),
        ("data://unlisted.test/,", False, False),
        ("data:,@unlisted.test/", False, False),
        ("data:application/pdf;name=a%20b.pdf;base64,AAAA", True, True),
    ],
)
def test_url_is_allowed_as_far_as_the_gateway_would_allow_it(
    url, allows_download, allows_connector
):
    assert is_allowed(RESPONSES, create_image_request(url)) == allows_download
    assert is_allowed(RESPONSES, create_connector_request(url)) == allows_connector


def test_connector_cannot_request_cohosted_site_through_allowed_host():
    def create_request(**headers):
        return create_connector_request("https://allowed.test/", headers=headers)

    assert is_allowed(RESPONSES, create_request(Authorization="Bearer a"))
    assert not is_allowed(RESPONSES, create_request(Host="unlisted.test"))


@pytest.mark.parametrize(
    ("domain", "entries", "expected_entry"),
    [
        ("a.test", "a.test", "*.a.test"),
        ("a.test/docs", "*.a.test", "a.test"),
        ("a.test", "GET:a.test *.a.test", "a.test"),
        ("a.test", "a.test *.a.test !b.a.test", ""),
        ("*.github.com", "*.github.com", ""),
        ("https://a.test", "a.test *.a.test", ""),
    ],
)
def test_domain_needs_all_of_its_subdomains_allowed(domain, entries, expected_entry):
    body = {"tools": [{"type": "web_fetch_20250910", "allowed_domains": [domain]}]}
    denial = get_denial(ANTHROPIC, body, entries)
    assert (denial.field, denial.required_entry) == ("tools[0].allowed_domains[0]", expected_entry)


def test_request_with_too_many_urls_and_domains_is_denied(monkeypatch):
    monkeypatch.setattr(schema, "MAX_TARGET_COUNT", 2)
    body = {"url": "https://allowed.test", "link": "https://allowed.test"}
    assert is_allowed(RESPONSES, body)
    denial = get_denial(RESPONSES, body | {"domain": "a.wild.test"}, ENTRIES)
    assert (denial.reason, denial.field) == (reasons.BODY_TOO_LARGE, "domain")


def test_required_entry_for_another_port_allows_the_url():
    body = create_connector_request("https://a.test:8443/mcp")
    entry = get_denial(RESPONSES, body).required_entry
    assert parse_entry(entry).port.number == 8443
    assert is_allowed(RESPONSES, body, entry)


def serialize_variant(value, random):
    """Spell `value` with random key styles, escapes, whitespace, key order and list nesting."""
    if isinstance(value, str):
        escaped = (f"\\u{ord(c):04x}" if random.random() < 0.2 else c for c in value)
        return f'"{"".join(escaped)}"'
    if isinstance(value, list):
        items = [serialize_variant(item, random) for item in value]
        if len(items) == 1 and random.random() < 0.3:
            return random.choice([items[0], f"[[{items[0]}]]"])
        return f"[{','.join(items)}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    members = []
    for key, child in random.sample(list(value.items()), len(value)):
        camel_case = re.sub("_(.)", lambda match: match[1].upper(), key)
        spelling = key if key == "type" else random.choice([key, camel_case, key.upper()])
        space = random.choice(["", " ", "\n\t"])
        members.append(
            f"{serialize_variant(spelling, random)}{space}:{serialize_variant(child, random)}"
        )
    return f"{{{','.join(members)}}}"


@settings(max_examples=300)
@given(
    st.sampled_from(UNLISTED_CASES + UNCHECKED_CASES),
    st.randoms(use_true_random=True),
    st.sampled_from([0, 16_384, 65_536, 300_000]).flatmap(lambda n: st.integers(n, n + 200)),
)
def test_field_is_denied_in_any_spelling_at_any_offset(case, random, offset):
    # A second "model" key would be rejected as a duplicate before any field is checked.
    padding = " " * offset if "model" in case.body else f'"model":"{"a" * offset}",'
    body = f"{{{padding}{serialize_variant(case.body, random)[1:]}"
    denial = get_denial(case.endpoint, body.encode())
    assert denial.reason in (reasons.PROVIDER_CONTACTS_HOST, reasons.FIELD_UNCHECKED)


@settings(max_examples=30)
@given(st.integers(0, 500), st.integers(0, 5))
def test_block_is_denied_at_any_index(index, trailing_count):
    text, file = {"text": UNLISTED_URL}, {"fileData": {"fileUri": UNLISTED_URL}}
    body = create_contents(*[text] * index, file, *[text] * trailing_count)
    assert get_denial(GEMINI, body).field == f"contents[0].parts[{index}].fileData.fileUri"


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "custom", "Type": "web_fetch_20250910"},
        {"type": ["web_fetch_20250910"]},
        {"type": "web_fetch_20250910", "allowed_domains": ["a.wild.test"], "Allowed_Domains": None},
    ],
)
def test_tool_that_a_server_could_read_differently_is_denied(tool):
    assert get_denial(ANTHROPIC, {"tools": [tool]}, ENTRIES).reason == reasons.BODY_MALFORMED


@pytest.mark.parametrize(
    "body",
    [
        {"mcp_servers": [{"type": "web_search_result", "url": UNLISTED_URL}]},
        {"type": "tool_use", "input": UNLISTED_URL},
        {"messages": [create_message({"type": "text", "source": {"url": UNLISTED_URL}})]},
        {"messages": [create_message({"type": "new_block", "link": " \tht\ntps://a.test"})]},
        {"new_servers": {UNLISTED_URL: {}}},
        {"new_callback_url": "unlisted.test/a"},
        {"new_options": {"allowedHosts": ["unlisted.test"]}},
    ],
)
def test_unknown_or_mislabelled_field_is_checked(body):
    assert not is_allowed(ANTHROPIC, body)


@pytest.mark.parametrize(
    ("query", "expected_field"),
    [
        ("tools.urlContext=", "tools.urlContext"),
        ("alt=sse;tools%2Eurl_context", "tools.url_context"),
        (f"contents.parts.fileData.fileUri={UNLISTED_URL}", "contents.parts.fileData.fileUri"),
        ("%24ct=application/x-protobuf", "query"),
    ],
)
def test_query_parameter_is_checked_as_a_field(query, expected_field):
    assert get_forwarded_body(f"{GEMINI}?alt=sse&key=own", b"{}") == b"{}"
    assert get_denial(f"{GEMINI}?{query}", b"").field == expected_field


@pytest.mark.parametrize(
    "content_type",
    [
        "application/x-protobuf",
        "application/json+protobuf",
        "application/x-www-form-urlencoded",
        "application/json; charset=utf-7",
    ],
)
@pytest.mark.parametrize("body", [b"{}", b"\n\x02"])
def test_inference_in_another_encoding_is_denied_despite_a_rule(content_type, body):
    denial = get_denial(f"{GEMINI}/", body, f"POST:{GOOGLE}/*", content_type=content_type)
    assert denial.field == "Content-Type"


@pytest.mark.parametrize(
    ("endpoint", "content_type", "body"),
    [
        ("api.openai.com/v1/files", "multipart/form-data; boundary=a", b"--a\r\n\xff\r\n--a--"),
        (f"{GOOGLE}/upload/v1beta/files", "application/json", b'{"url":"a.test"}\n{}'),
        ("api.anthropic.com/v1/files", "application/pdf", b"%PDF-\xff"),
    ],
)
def test_upload_is_forwarded_when_a_rule_lists_it(endpoint, content_type, body):
    assert not decide_request("POST", endpoint).allowed
    assert get_forwarded_body(endpoint, body, f"POST:{endpoint}", content_type=content_type) == body


def test_multipart_body_on_a_builtin_endpoint_needs_a_rule():
    endpoint, content_type = "api.openai.com/v1/images/edits", "multipart/form-data; boundary=a"
    entry = get_denial(endpoint, b"--a--", content_type=content_type).required_entry
    assert get_forwarded_body(endpoint, b"--a--", entry, content_type=content_type) == b"--a--"


@pytest.mark.parametrize(
    "endpoint",
    [
        "api.anthropic.com/v1/agents",
        "api.anthropic.com/v1/environments",
        "api.openai.com/v1/batches",
        "api.openai.com/v1/containers",
        "api.openai.com/v1/webhook_endpoints",
        "chatgpt.com/backend-api/wham/tasks",
        "api.business.githubcopilot.com/agents/tasks",
        f"{GOOGLE}/v1beta/webhooks",
        f"{GOOGLE}/v1beta/files:register",
        "cloudcode-pa.googleapis.com/v1internal:other",
    ],
)
def test_other_endpoint_needs_a_rule_and_is_still_checked(endpoint):
    assert decide_request("POST", endpoint).reason == reasons.WRITE_NOT_LISTED
    assert is_allowed(endpoint, {"name": "a"}, f"POST:{endpoint}")
    assert not is_allowed(endpoint, {"url": UNLISTED_URL}, f"POST:{endpoint}")


@pytest.mark.parametrize(
    ("method", "endpoint", "body", "expected_field"),
    [
        (WEBSOCKET, RESPONSES, {"type": "response.create", "prompt": {"id": "a"}}, "prompt"),
        (
            WEBSOCKET,
            "api.openai.com/v1/realtime",
            {"type": "session.update", "session": create_connector_request(UNLISTED_URL)},
            "session.tools[0].server_url",
        ),
        (
            WEBSOCKET,
            f"{GOOGLE}/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
            {"contextUpdate": {"tools": {"tools": [{"urlContext": {}}]}}},
            "contextUpdate.tools.tools[0].urlContext",
        ),
        (
            WEBSOCKET,
            "api.githubcopilot.com/responses",
            create_connector_request(UNLISTED_URL),
            "tools[0].server_url",
        ),
        (
            "POST",
            "chatgpt.com/backend-api/codex/responses",
            create_connector_request(UNLISTED_URL),
            "tools[0].server_url",
        ),
        (
            "POST",
            "cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse",
            {"request": {"tools": [{"urlContext": {}}]}},
            "request.tools[0].urlContext",
        ),
    ],
)
def test_websocket_messages_and_login_hosts_are_checked(method, endpoint, body, expected_field):
    assert get_denial(endpoint, body, method=method).field == expected_field


def test_only_a_websocket_may_start_with_the_live_clients_two_slashes():
    assert decide_request(WEBSOCKET, f"{GOOGLE}//ws/a.BidiGenerateContent").allowed
    for method, path, expected_reason in [
        (WEBSOCKET, "//ws/a.Other", reasons.WRITE_NOT_LISTED),
        (WEBSOCKET, "///ws/a.BidiGenerateContent", reasons.AMBIGUOUS),
        (WEBSOCKET, "//ws//a.BidiGenerateContent", reasons.AMBIGUOUS),
        ("GET", "//ws/a.BidiGenerateContent", reasons.AMBIGUOUS),
    ]:
        assert decide_request(method, GOOGLE + path).reason == expected_reason


@pytest.mark.parametrize(
    ("escaped_text", "expected_text"),
    [
        (r"a\ud83d", "a\ufffd"),
        (r"\uDE00\ud83d\ude00\ud83d\ud83d", "\ufffd\U0001f600\ufffd\ufffd"),
        (r"\\ud83d\\\ud83d\"", '\\ud83d\\\ufffd"'),
    ],
)
def test_lone_surrogate_is_replaced(escaped_text, expected_text):
    forwarded = get_forwarded_body(ANTHROPIC, f'{{"system":"{escaped_text}"}}'.encode())
    assert json.loads(forwarded) == {"system": expected_text}


def test_body_with_too_many_lone_surrogates_is_denied():
    body = b'{"system":"%s"}' % (rb"\ud83d" * (MAX_REPAIR_COUNT + 1))
    assert get_denial(ANTHROPIC, body).reason == reasons.BODY_MALFORMED


@pytest.mark.parametrize("body", [b"[]", b'{"a":1,"a":2}', b"{}{}", b"\xef\xbb\xbf{}"])
def test_body_must_be_one_strict_json_object(body):
    assert get_denial(ANTHROPIC, body).reason == reasons.BODY_MALFORMED


@pytest.mark.parametrize("handler", ["anthropic", "openai", "gemini", "copilot"])
@pytest.mark.parametrize(("status", "expected_status"), [(403, 400), (413, 400), (503, 503)])
def test_only_a_transient_failure_gets_a_retryable_status(handler, status, expected_status):
    actual_status, error = load_handler(handler).create_error("text", status)
    assert (actual_status, error["error"]["message"]) == (expected_status, "text")
