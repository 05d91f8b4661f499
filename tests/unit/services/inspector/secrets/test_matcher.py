import base64
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from clide.services.inspector.secrets.matcher import SecretMatcher

PLACEHOLDER = "[clide-redacted:NAME]"
VALUE = "q7Zp2Lm9Xv4Rt8Kd"
ENCODERS = {
    "javascript": lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":")),
    "python": json.dumps,
    "php": lambda value: json.dumps(value).replace("/", "\\/"),
    "go": lambda value: json.dumps(value, ensure_ascii=False).replace("<", "\\u003c"),
}
encoders = st.sampled_from(list(ENCODERS.values()))
# Few characters, so that values, escapes and their surroundings often overlap.
_ALPHABET = 'nu01"\\/<é\n😀'
texts = st.text(_ALPHABET, max_size=12)
values = st.text(_ALPHABET, min_size=8, max_size=12) | st.text("nu01", min_size=8, max_size=12)
# A backslash in the text would make one level of escaping look like the next.
unambiguous_texts = st.text(_ALPHABET.replace("\\", ""), max_size=12)


def redact_document(document, *secret_values, encode=json.dumps):
    matcher = SecretMatcher(dict.fromkeys(secret_values, "NAME"))
    return json.loads(matcher.replace_values(encode(document).encode())[0])


@settings(max_examples=150)
@given(st.lists(values, min_size=1, max_size=3), st.lists(texts, max_size=4), encoders, st.data())
def test_redaction_removes_all_values_and_preserves_structure(secret_values, fillers, encode, data):
    parts = data.draw(st.permutations([*secret_values, *fillers]))
    document = {"number": 10101010101, "texts": [*parts, "".join(parts)]}
    result = redact_document(document, *secret_values, encode=encode)
    assert result["number"] == 10101010101
    assert len(result["texts"]) == len(document["texts"])
    assert not [value for value in secret_values for text in result["texts"] if value in text]


@settings(max_examples=100)
@given(values, unambiguous_texts, unambiguous_texts, encoders)
def test_result_equals_a_replacement_in_the_decoded_text(value, prefix, suffix, encode):
    text = prefix + value + suffix
    assume(text.find(value) == text.rfind(value))
    assert redact_document([text], value, encode=encode) == [prefix + PLACEHOLDER + suffix]


@settings(max_examples=60)
@given(values, encoders, encoders)
def test_value_that_is_escaped_twice_is_replaced(value, inner, outer):
    (output,) = redact_document([inner({"output": f"A={value} "})], value, encode=outer)
    assert json.loads(output) == {"output": f"A={PLACEHOLDER} "}


@pytest.mark.parametrize(
    ("value", "document"),
    [
        ("newpass123", ["\newpass123"]),
        ("00e9abcd1", ["éabcd1"]),
        ("839201748392", {"created": 839201748392, "a\\": [1839201748392.5]}),
        ('left", "right', ["left", "right"]),
        ("true, false", [True, False]),
        (VALUE, {"source": {"type": "base64", "data": f"iVBO{VALUE}/w=="}}),
        (VALUE, {"image_url": {"url": f"data:image/png;base64,iVBO{VALUE}"}}),
        (VALUE, {"thinking": f'I chose "{VALUE}"', "signature": f"Eq{VALUE}"}),
        (VALUE, {"thoughtSignature": f"Eq{VALUE}", "encrypted_content": f"gAAA_{VALUE}-"}),
        (VALUE, {"text": "no secret"}),
    ],
)
def test_body_is_returned_unchanged(value, document):
    body = json.dumps(document).encode()
    new_body, replaced_values = SecretMatcher({value: "NAME"}).replace_values(body)
    assert new_body is body
    assert replaced_values == set()


@pytest.mark.parametrize(
    "template",
    [
        {"source": {"type": "text", "data": "PASSWORD=$"}},
        {"result": "$"},
        {"url": "https://a.test/$"},
        {"thinking": {"type": "adaptive"}, "text": "$"},
        {"thinking": "text", "data": "AAAA", "text": 'a "thinking": "$"'},
        {"created": 839201748392, "text": 'a "quote \\', "pin": "$"},
    ],
)
@pytest.mark.parametrize("value", [VALUE, "839201748392", VALUE * 20])
def test_text_near_an_opaque_field_is_replaced(template, value):
    document, expected = (
        json.loads(json.dumps(template).replace("$", text)) for text in (value, PLACEHOLDER)
    )
    assert redact_document(document, value) == expected


def test_truncated_long_value_is_replaced_up_to_its_last_whole_chunk():
    value = base64.b64encode(bytes(range(256))).decode()
    assert redact_document([value[:256]], value) == [PLACEHOLDER]


def test_body_that_is_not_json_is_searched_for_the_raw_value():
    body = b'--boundary\r\n\r\nPASSWORD=say "open" 42\r\n--boundary--'
    new_body, _ = SecretMatcher({'say "open" 42': 'a "name"'}).replace_values(body)
    assert new_body == b"--boundary\r\n\r\nPASSWORD=[clide-redacted:a__name_]\r\n--boundary--"


@pytest.mark.parametrize("value_count", [0, 41, 801])
def test_every_value_is_found_at_each_automaton_size(value_count):
    secret_values = [f"secret-{index:04}-value" for index in range(value_count)]
    assert redact_document(secret_values, *secret_values) == [PLACEHOLDER] * value_count
