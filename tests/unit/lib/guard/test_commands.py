import os
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.lib.guard.commands import MAX_COMMAND_BYTES, evaluate_command, evaluate_keystrokes
from clide.lib.guard.context import CallContext


def read_cases(name):
    rows, rule = [], None
    for line in Path(__file__).with_name(name).read_text().splitlines()[1:]:
        if line[0] == "[" and line[1].isalpha():
            rule = line[1:-1]
        else:
            rows.append((line.replace("⏎", "\n"), rule))
    return rows


DENIED_CASES, ALLOWED_CASES = read_cases("denied.txt"), read_cases("allowed.txt")
WRAPPERS = [
    lambda command: f"bash -c {shlex.quote(command)}",
    lambda command: f"sudo timeout 5 sh -c {shlex.quote(command)}",
    lambda command: f"eval {shlex.quote(command)}",
    lambda command: f"echo {shlex.quote(command)} | sh",
    lambda command: f"tmux send-keys {shlex.quote(command + ' ')} Enter",
    lambda command: f"make && (\n{command}\n)",
    lambda command: f"ls\n{command}\nls",
]
FRAGMENTS = [
    *"\n;&|()<>{}[]`'\"\\$*~#=/ ",
    *("rm -rf ", "cd ", "sh -c ", "<<E\n", "\nE\n", "$(", "${X:-", "for a in ", "; do ", "; done"),
    *("find ", "xargs ", "tmux send ", "f() {", "env ", "printf ", "$'\\", "\ud800", "²", "if "),
]


def get_denial_rule(command, context=None):
    denial = evaluate_command(command, context or CallContext())
    return denial.rule if denial else "allowed"


@pytest.mark.parametrize(("command", "rule"), DENIED_CASES + ALLOWED_CASES)
def test_command_yields_expected_rule(command, rule):
    assert get_denial_rule(command) == rule


@settings(max_examples=300)
@given(
    st.sampled_from(DENIED_CASES + ALLOWED_CASES), st.lists(st.sampled_from(WRAPPERS), max_size=3)
)
def test_wrapped_command_yields_same_rule(row, wrappers):
    command, rule = row
    for wrap in wrappers:
        command = wrap(command)
    assert get_denial_rule(command) == rule


@given(st.sampled_from(DENIED_CASES), st.sampled_from(["git commit -m", "grep -r", "echo"]))
def test_quoted_command_as_argument_is_allowed(row, program):
    assert get_denial_rule(f"{program} {shlex.quote(row[0])}") == "allowed"


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_removal_is_denied_with_arbitrary_trailing_text(text):
    evaluate_command(text, CallContext())
    assert get_denial_rule(f"rm -rf /\n{text}") == "recursive removal"


@pytest.mark.parametrize("character", "\0\a\b\r\x1b\x7f\x9b")
def test_control_character_is_denied(character):
    assert get_denial_rule(f"echo a{character}b") == "control character"


def test_long_table_in_here_document_is_allowed():
    assert get_denial_rule("cat >a.md <<'E'\n" + "| a | b |\n" * 5000 + "E") == "allowed"


def test_crlf_line_endings_are_allowed():
    assert get_denial_rule("cat >a.bat <<'E'\r\necho\r\nE\r\n") == "allowed"


def test_length_is_limited_in_bytes():
    assert get_denial_rule("echo " + "a" * (MAX_COMMAND_BYTES - 5)) == "allowed"
    assert get_denial_rule("echo " + "é" * (MAX_COMMAND_BYTES // 2)) == "too long"


@pytest.mark.parametrize("step", ["ls a\n", "ls >a && ", "cd . ; "])
def test_long_script_is_evaluated_completely(step):
    assert get_denial_rule(step * 2000 + "ls") == "allowed"
    assert get_denial_rule(step * 2000 + "rm -rf /") == "recursive removal"


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 5000 + "ls" + ")" * 5000,
        "( " * 5000 + "ls" + " )" * 5000,
        "ls |\n" * 50_000,
        "eval " * 500 + "ls",
        "sudo " * 5000 + "ls",
        "X=aaaaaaaa; " + "X=$X$X; " * 60,
    ],
    ids=range(6),
)
def test_overly_complex_command_is_denied(command):
    assert get_denial_rule(command) == "too complex"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cd missing; rm -rf *", "recursive removal"),
        ("cd missing\nls\nrm -rf *", "recursive removal"),
        ("cd missing && ls; rm -rf *", "recursive removal"),
        ("cd missing || true; rm -rf *", "recursive removal"),
        ("cd missing || cd absent; rm -rf *", "recursive removal"),
        ("cd missing || cd present; rm -rf *", "allowed"),
        ("cd missing && { ls; rm -rf *; }", "allowed"),
        ("cd missing || exit 1; rm -rf *", "allowed"),
        ("set -e; cd missing; rm -rf *", "allowed"),
        ("mkdir -p missing; cd missing; rm -rf *", "allowed"),
        ("cd present; rm -rf *", "allowed"),
        ("rm -rf link/", "recursive removal"),
        ("rm -rf link/*", "recursive removal"),
        ("rm -rf link", "allowed"),
    ],
)
def test_evaluation_uses_real_directories(tmp_path, command, rule):
    (tmp_path / "present").mkdir()
    (tmp_path / "link").symlink_to(tmp_path)
    context = CallContext(
        str(tmp_path), str(tmp_path), is_directory=os.path.isdir, resolve_path=os.path.realpath
    )
    assert get_denial_rule(command, context) == rule


def test_evaluation_uses_working_directory_and_variables():
    assert get_denial_rule("rm -rf *", CallContext("/workspace/build")) == "allowed"
    assert get_denial_rule("rm -rf ..", CallContext("/workspace/build")) == "recursive removal"
    assert get_denial_rule("rm -rf $OUT/*", CallContext(variables={"OUT": "/tmp/out"})) == "allowed"


def test_removal_of_repository_root_is_denied():
    context = CallContext("/workspace/src", is_directory=lambda _: False)
    assert (
        get_denial_rule('rm -rf "$(git rev-parse --show-toplevel)"', context) == "recursive removal"
    )


def test_keystrokes_may_contain_control_keys():
    assert evaluate_keystrokes("\x03\x1b[Ay\r", CallContext()) is None
    assert evaluate_keystrokes("\x03rm -rf /\r", CallContext()).rule == "recursive removal"


def test_interactive_shell_is_denied_only_if_keystrokes_are_unchecked():
    unmonitored_context = CallContext(sees_keystrokes=False)
    for command in ("bash -i", "tmux", "tmux a -t dev", "tmux new -s dev", "script -q /dev/null"):
        assert get_denial_rule(command) == "allowed"
        assert get_denial_rule(command, unmonitored_context) == "unchecked shell"
    for command in ("tmux -V", "tmux ls", "tmux new -ds dev", "tmux neww", "script -qc ls log"):
        assert get_denial_rule(command, unmonitored_context) == "allowed"
    for command in ("bash a.sh", "curl a | sh", "sh <a.sh", "bash --version", "tmux new -d bash"):
        assert get_denial_rule(command, unmonitored_context) == "allowed"
