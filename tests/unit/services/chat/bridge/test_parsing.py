import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.catalog.chat_platforms import PLATFORMS
from clide.services.chat.bridge import parsing
from clide.services.chat.platform import COMMANDS, Channel, Principal
from clide.util.errors import ClideError, InvalidInputError


@pytest.mark.parametrize(
    ("user_input", "expected"),
    [
        ("/STOP", ("stop", {})),
        (
            "/new a codex plan my app",
            ("new", {"name": "a", "agent": "codex", "mode": "plan", "path": "my app"}),
        ),
        ("/new a path=web mode=plan", ("new", {"name": "a", "mode": "plan", "path": "web"})),
        ("/skill review text=1\n two", ("skill", {"name": "review", "text": "text=1\n two"})),
        ("/acl add <@A> here", ("acl", {"action": "add", "who": "<@A> here"})),
    ],
)
def test_parse_command_extracts_name_and_arguments(user_input, expected):
    name, rest = parsing.parse_command(user_input)
    assert (name, parsing.parse_arguments(name, rest)) == expected


@pytest.mark.parametrize("text", ["/etc/hosts is wrong", "please /stop", "/", "!", "!!!", "a!b"])
def test_plain_text_is_not_parsed_as_command(text):
    assert (parsing.parse_command(text), parsing.parse_shell_command(text)) == (None, None)


@given(
    st.sampled_from([*COMMANDS, "nope"]),
    st.lists(st.sampled_from(["name=", "a", " ", "=", "\n", "path="])),
)
def test_parse_arguments_succeeds_or_raises_one_line_error(name, tokens):
    try:
        error_message = "" if all(parsing.parse_arguments(name, "".join(tokens)).values()) else "\n"
    except ClideError as error:
        error_message = str(error)
    assert "\n" not in error_message


def test_parse_principals_accepts_only_valid_entries():
    def parse_slack_principals(user_input, current_channel=Channel("C00000001/1", "C00000001")):  # noqa: B008
        return parsing.parse_principals(
            user_input,
            current_channel,
            PLATFORMS["slack"],
            {"<@a|b c>": Principal("user", "a")}.get,
        )

    assert parse_slack_principals("here,user:U00000001 <@a|b c> here") == [
        Principal("channel", "C00000001"),
        Principal("user", "U00000001"),
        Principal("user", "a"),
    ]
    for user_input in ("", "user:1001", "user:", "@name", "channel:U00000001"):
        with pytest.raises(InvalidInputError, match="user:ID"):
            parse_slack_principals(user_input)
    with pytest.raises(InvalidInputError, match="Slack has no roles"):
        parse_slack_principals("role:S00000001")
    role = Principal("role", "1" * 18)
    assert parsing.parse_principals(
        f"role:{role.id}", Channel("1"), PLATFORMS["discord"], {}.get
    ) == [role]
    with pytest.raises(InvalidInputError):
        parse_slack_principals("here", Channel("D00000001", is_direct=True))
