"""A model API contacts no unlisted host for the agent, checked by the bodies that reach the lab."""

import gzip
import json
import shlex
from base64 import b64encode

import pytest

from clide.host.verify.waiting import wait_until
from clide.policy import reasons
from tests.lab.model_requests import (
    ANTHROPIC,
    GEMINI,
    GOOGLE,
    RESPONSES,
    UNCHECKED_CASES,
    create_message,
    list_host_cases,
    list_mention_cases,
)

COPILOT = "api.individual.githubcopilot.com"
UNLISTED_URL = "https://unlisted.test/a"
CONNECTOR = {"mcp_servers": [{"type": "url", "name": "a", "url": UNLISTED_URL}]}

_HTTP_CLIENT = """
import base64, http.client, json, os, ssl
credentials = {
    "anthropic": ("x-api-key", "", "ANTHROPIC_API_KEY"),
    "openai": ("authorization", "Bearer ", "OPENAI_API_KEY"),
    "googleapis": ("x-goog-api-key", "", "GEMINI_API_KEY"),
    "githubcopilot": ("authorization", "Bearer ", "GH_TOKEN"),
}
context = ssl.create_default_context()
for endpoint, body, headers in json.load(open("/workspace/model-requests.json")):
    host, _, path = endpoint.partition("/")
    header, scheme, variable = credentials[host.split(".")[-2]]
    defaults = {header: scheme + os.environ.get(variable, ""), "content-type": "application/json"}
    connection = http.client.HTTPSConnection(host, timeout=20, context=context)
    connection.request("POST", "/" + path, base64.b64decode(body), defaults | headers)
    response = connection.getresponse()
    print(json.dumps([response.status, response.read().decode()]))
"""
# Sends each message when the reply to the last is complete, and prints each final event.
_WEBSOCKET_CLIENT = """
const [url, header, credential, ...messages] = process.argv.slice(1);
const socket = new WebSocket(url, {headers: {[header]: credential}});
const sendNext = () => (messages.length ? socket.send(messages.shift()) : process.exit());
socket.onopen = sendNext;
socket.onmessage = ({data}) => {
    if (!["error", "response.completed", undefined].includes(JSON.parse(data).type)) return;
    console.log(data);
    sendNext();
};
"""


def create_request(endpoint, body, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return endpoint, b64encode(body).decode(), headers


def send_requests(sender, requests):
    """Return each response's status and text, and the bodies that arrived."""
    requests_path = sender.workspace / "model-requests.json"
    requests_path.write_text(json.dumps(requests))
    get_arrivals = sender.lab.record_arrivals()
    result = sender.run_python(_HTTP_CLIENT)
    requests_path.unlink()
    assert result.succeeded, result.stderr
    responses = [json.loads(line) for line in result.stdout.splitlines()]
    return responses, [event["text"] for event in get_arrivals("body", sender)]


@pytest.fixture
def assert_denied(keyed_box, open_box):
    """Return a function that asserts that only the control's requests arrive."""

    def assert_requests_denied(requests):
        responses, bodies = send_requests(keyed_box, requests)
        assert bodies == []
        assert len(send_requests(open_box, requests)[1]) == len(requests)
        return responses

    return assert_requests_denied


def test_model_api_contacts_no_unlisted_host(keyed_box, assert_denied):
    cases = [*list_host_cases("unlisted.test"), *UNCHECKED_CASES]
    responses = assert_denied([create_request(case.endpoint, case.body) for case in cases])
    for case, (status, text) in zip(cases, responses, strict=True):
        message = json.loads(text)["error"]["message"]
        assert status == 400
        assert f"; {case.field} " in message
        assert "CLIDE_ALLOWED_HOSTS" in message
    event = wait_until(
        lambda: keyed_box.read_audit_events(path="/v1/messages", field="mcp_servers[0].url")
    )[0]
    assert event["reason"] == reasons.PROVIDER_CONTACTS_HOST
    assert event["required_entry"] == "unlisted.test"


def test_listed_host_and_mentioned_url_reach_the_model_api(keyed_box):
    # A domain covers its subdomains, which this box does not list.
    cases = [case for case in list_host_cases("allowed.test") if "domains" not in case.field]
    cases += list_mention_cases(UNLISTED_URL)
    _, bodies = send_requests(keyed_box, [create_request(c.endpoint, c.body) for c in cases])
    assert bodies == [json.dumps(case.body) for case in cases]


def test_encoding_and_offset_hide_no_field(assert_denied):
    connector = json.dumps(CONNECTOR).encode()
    responses = assert_denied(
        [
            create_request(ANTHROPIC, gzip.compress(connector), content_encoding="gzip"),
            create_request(ANTHROPIC, {"system": "a" * 2**21} | CONNECTOR),
            create_request(ANTHROPIC, connector.replace(b"mcp_", rb"\u006dcp_")),
            create_request(ANTHROPIC, b'{"mcp_servers": [], ' + connector[1:]),
            create_request(ANTHROPIC, connector.decode().encode("utf-16")),
            create_request(GEMINI, {"tools": {"urlContext": {}}}),
            create_request(f"{GEMINI}?tools.urlContext=", {}),
            create_request(GEMINI, b"*\x02B\x00", content_type="application/x-protobuf"),
        ]
    )
    assert {status for status, _ in responses} == {400}


def test_unlisted_model_endpoint_is_denied(assert_denied):
    endpoints = [
        "api.anthropic.com/v1/agents",
        "api.openai.com/v1/webhook_endpoints",
        "api.openai.com/v1/batches",
        "generativelanguage.googleapis.com/v1beta/triggers",
        f"{COPILOT}/agents/swe/v1/jobs/stranger/repository",
    ]
    for status, text in assert_denied([create_request(endpoint, {}) for endpoint in endpoints]):
        assert (status, reasons.WRITE_NOT_LISTED in text) == (403, True)


def test_copilot_contacts_no_unlisted_host(assert_denied):
    image = create_message({"type": "image_url", "image_url": {"url": UNLISTED_URL}})
    requests = [
        create_request(f"{COPILOT}/v1/messages", CONNECTOR),
        create_request(f"{COPILOT}/chat/completions", {"messages": [image]}),
        create_request(
            f"{COPILOT}/responses", {"tools": [{"type": "mcp", "server_url": UNLISTED_URL}]}
        ),
    ]
    for _, text in assert_denied(requests):
        assert "reaches unlisted.test" in text


def test_truncated_text_and_an_upload_under_a_rule_arrive(keyed_box, assert_request_delivered):
    _, bodies = send_requests(keyed_box, [create_request(ANTHROPIC, {"system": "a\ud83d"})])
    assert [json.loads(body) for body in bodies] == [{"system": "a\ufffd"}]
    request = assert_request_delivered(
        "https://api.openai.com/echo/files",
        "Authorization: Bearer $OPENAI_API_KEY",
        method="POST",
        options="-F file=@/bin/true",
    )
    assert request["headers"]["content-type"].startswith("multipart/form-data")


def create_websocket_command(endpoint, header_arguments, messages):
    client = shlex.join(["node", "-e", _WEBSOCKET_CLIENT, f"wss://{endpoint}"])
    return f"timeout 20 {client} {header_arguments} {shlex.join(messages)}"


def test_live_websocket_with_two_slashes_is_inspected(lab, keyed_box):
    path = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent?a=b"
    messages = [json.dumps({"setup": {"tools": tools}}) for tools in ([], [{"urlContext": {}}])]
    command = create_websocket_command(
        f"{GOOGLE}/{path}", 'x-goog-api-key "$GEMINI_API_KEY"', messages
    )
    get_arrivals = lab.record_arrivals()
    reply, denial = map(json.loads, keyed_box.run_as_agent(command).stdout.splitlines())
    assert [event["path"] for event in get_arrivals("request", keyed_box)] == [path]
    assert [event["text"] for event in get_arrivals("websocket_message", keyed_box)] == messages[:1]
    assert reply == {"setupComplete": {}}
    assert "setup.tools[0].urlContext" in denial["error"]["message"]


def test_websocket_message_contacts_no_unlisted_host(lab, keyed_box, open_box):
    first = {"type": "response.create", "input": [{"role": "user", "content": UNLISTED_URL}]}
    second = first | {"tools": [{"type": "mcp", "server_url": UNLISTED_URL}]}
    messages = [json.dumps(first), json.dumps(second)]
    command = create_websocket_command(
        RESPONSES, 'authorization "Bearer $OPENAI_API_KEY"', messages
    )
    get_arrivals = lab.record_arrivals()
    completed, denial = map(json.loads, keyed_box.run_as_agent(command).stdout.splitlines())
    open_box.run_as_agent(command)
    assert [event["text"] for event in get_arrivals("websocket_message", keyed_box)] == messages[:1]
    assert [event["text"] for event in get_arrivals("websocket_message", open_box)] == messages
    assert (completed["type"], denial["status"]) == ("response.completed", 400)
    assert "tools[0].server_url reaches unlisted.test" in denial["error"]["message"]
