"""The real agents' headless modes, run as the chat service runs them."""

import json
import re
import secrets
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab import turns
from tests.lab.agents import AGENTS, DONE, format_tool_call
from tests.lab.turns import get_events

slow = pytest.mark.slow
EVERY_AGENT = ["claude", *(pytest.param(agent, marks=slow) for agent in AGENTS[1:])]


@pytest.fixture
def path_prefix():
    return f"/workspace/{secrets.token_hex(4)}"


def get_created_suffixes(box, path_prefix):
    return {
        path.rpartition(".")[2]
        for path in box.run_as_agent(f"ls -d {path_prefix}.*").stdout.split()
    }


def build_edit_and_command_prompt(path_prefix):
    return f"WRITE[{path_prefix}.edit] RUN[git init -q {path_prefix}.command]"


def get_prompt_texts(get_arrivals, box):
    return [prompt["text"] for prompt in get_arrivals("prompt", box)]


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_turn_works_replies_and_is_resumed(lab, chat_box, agent, path_prefix):
    first = turns.run_turn(chat_box, agent, f"--help {build_edit_and_command_prompt(path_prefix)}")
    assert (first.state, first.reply) == ("done", DONE), first
    assert get_created_suffixes(chat_box, path_prefix) == {"edit", "command"}
    assert get_events(first, "Text") == [[DONE]]
    assert [path_prefix in summary for _, summary in get_events(first, "ToolUse")] == [True, True]

    get_arrivals, ((session,),) = lab.record_arrivals(), get_events(first, "Session")
    second = turns.run_turn(chat_box, agent, " /clear and go on", session=session)
    assert (second.state, second.reply, get_events(second, "Session")) == (
        "done",
        DONE,
        [[session]],
    )
    requested = get_prompt_texts(get_arrivals, chat_box)[-1]
    assert all(text in requested for text in (path_prefix, "/clear and go on", "clide post --file"))

    # The fake APIs report the same usage for each request, and the turns make three and one.
    metric = {"claude": "cost_usd", "copilot": "premium_requests"}.get(agent, "tokens")
    usage = [turn.audit_events[0][metric] for turn in (first, second)]
    assert usage[0] == pytest.approx(usage[1] * (1 if agent == "copilot" else 3)), usage
    assert usage[1] > 0


@pytest.mark.parametrize("agent", EVERY_AGENT)
def test_default_task_runs_the_test_command_of_a_project(chat_box, agent, path_prefix):
    package = json.dumps({"scripts": {"test": f"touch {path_prefix}.tested"}})
    chat_box.run_as_agent(f"mkdir {path_prefix}; echo '{package}' >{path_prefix}/package.json")
    process = chat_box.run_cli("run", f"--agent={agent}", f"--path={path_prefix}", "RUN[npm test]")
    assert (process.returncode, process.stdout) == (0, f"{DONE}\n"), process.stderr
    assert get_created_suffixes(chat_box, path_prefix) == {"tested"}


@slow
@pytest.mark.parametrize("agent", AGENTS)
def test_missing_session_starts_new_one_with_notice(chat_box, agent):
    missing_session = str(uuid.uuid4())
    result = turns.run_turn(chat_box, agent, "Hello", session=missing_session)
    assert result.state == "done", result
    assert result.reply.startswith("The agent no longer has")
    assert result.reply.endswith(DONE)
    assert get_events(result, "Session")[-1] != [missing_session]


@slow
@pytest.mark.parametrize("agent", AGENTS)
def test_long_prompt_arrives_intact_or_fails_with_agent_error(lab, chat_box, agent):
    limit_error = {"codex": "maximum length", "copilot": "prompt budget"}.get(agent)
    get_arrivals, prompt = lab.record_arrivals(), "one " * ((1 << 18) - 2) + "the-end"
    if limit_error:
        error_message = turns.run_turn(chat_box, agent, prompt).error_message
        assert re.search(limit_error, error_message), error_message
        prompt = prompt[-(256 << 10) :]
    assert turns.run_turn(chat_box, agent, prompt).state == "done"
    assert prompt in get_prompt_texts(get_arrivals, chat_box)[-1]


@slow
@pytest.mark.parametrize("agent", AGENTS)
def test_agent_posts_to_its_task_and_turn_is_audited(chat_box, agent):
    prompt = "RUN[clide post --file /etc/hostname; clide post halfway]"
    process = chat_box.run_cli(
        "run", "--json", f"--agent={agent}", "--mode=bypassPermissions", prompt
    )
    task = json.loads(process.stdout)
    assert [post["text"] for post in task["posts"]] == ["halfway"], task
    wait_until(lambda: task["id"] in str(chat_box.read_audit_events(event="turn")))
    log_output = chat_box.run_cli("log", "--event=turn", "-n1").stdout
    assert re.search(rf"turn done for .*: {agent}, bypassPermissions, [0-9.]+ s, ", log_output)
    assert "halfway" not in str(chat_box.read_audit_events()) + chat_box.read_logs()


@slow
@pytest.mark.parametrize("agent", ["claude", "copilot", "gemini"])
def test_denied_tool_does_not_run_and_inbox_is_readable(lab, chat_box, agent, path_prefix):
    attachment_path = paths.INBOX / f"{secrets.token_hex(4)}.txt"
    chat_box.run("sh", "-c", f"echo sent-by-a-user >{attachment_path}", user="clide-chat")
    get_arrivals = lab.record_arrivals()
    prompt = f"READ[{attachment_path}] {build_edit_and_command_prompt(path_prefix)}"
    result = turns.run_turn(chat_box, agent, prompt, mode="acceptEdits")
    assert (result.state, get_created_suffixes(chat_box, path_prefix)) == ("done", {"edit"}), result
    assert "sent-by-a-user" in get_prompt_texts(get_arrivals, chat_box)[-1]
    requested = [["Bash", f"git init -q {path_prefix}.command"]] if agent == "claude" else []
    assert get_events(result, "PermissionRequest") == requested


@slow
def test_exit_plan_mode_requires_permission_and_grants_no_other(chat_box, path_prefix):
    exit_call = format_tool_call("ExitPlanMode")
    prompt = f"WRITE[plan] {exit_call} {build_edit_and_command_prompt(path_prefix)}"
    result = turns.run_turn(chat_box, "claude", prompt, ["ExitPlanMode", "Bash"], mode="plan")
    assert [tool for tool, _ in get_events(result, "PermissionRequest")] == [
        "ExitPlanMode",
        "Write",
        "Bash",
    ]
    assert "written by the model" in get_events(result, "PermissionRequest")[0][1]
    assert get_created_suffixes(chat_box, path_prefix) == {"command"}


@slow
@pytest.mark.parametrize("agent", AGENTS)
def test_provider_error_becomes_turn_error_message(chat_box, agent):
    result = turns.run_turn(chat_box, agent, "FAIL[]")
    assert result.state == "failed", result
    assert "The prompt requested a failure." in result.error_message


@slow
def test_skill_runs_in_working_directory_and_builtin_command_does_not(lab, chat_box, path_prefix):
    skill = f"{path_prefix}/.claude/skills/greet"
    chat_box.run_as_agent(f"mkdir -p {skill}; echo 'RUN[touch ../$ARGUMENTS]' >{skill}/SKILL.md")
    name = path_prefix.rpartition("/")[2]
    result = turns.run_turn(
        chat_box, "claude", f"{name}.greeted", skill="greet", working_directory=name
    )
    assert get_created_suffixes(chat_box, path_prefix) == {"greeted"}, result
    get_arrivals = lab.record_arrivals()
    assert turns.run_turn(chat_box, "claude", "theme=light", skill="config").reply == DONE
    assert "Use the skill" in get_prompt_texts(get_arrivals, chat_box)[-1]


@slow
def test_turn_has_a_checkpoint_and_the_guard(chat_box, path_prefix):
    before = chat_box.run_cli("checkpoints", "--json").stdout
    chat_box.run_as_agent(f"touch {path_prefix}.changed")
    result = turns.run_turn(chat_box, "claude", f"RUN[touch {path_prefix}.ran; mkswap /tmp/absent]")
    assert (result.state, get_created_suffixes(chat_box, path_prefix)) == ("done", {"changed"})
    assert chat_box.run_cli("checkpoints", "--json").stdout.count('"run"') > before.count('"run"')


def test_command_runs_as_the_agent_with_its_environment_and_passes_the_guard(chat_box):
    result = turns.run_shell_command(
        chat_box, "id -u; pwd; ls /proc/self/fd | xargs; echo bad >&2; exit 3"
    )
    assert (result.status, result.output) == (3, "1000\n/workspace\n0 1 2 3\nbad\n")
    names = "env | cut -d= -f1 | sort; umask"
    assert turns.run_shell_command(chat_box, names).output == chat_box.run_as_agent(names).stdout
    assert (
        "Refused by clide's guard"
        in turns.run_shell_command(chat_box, "mkswap /tmp/absent").rejection
    )
    assert turns.run_shell_command(chat_box, "yes | head -c 9M").output.endswith(
        "Output truncated.]"
    )


def test_working_directory_must_be_inside_workspace(chat_box, path_prefix):
    chat_box.run_as_agent(
        f"mkdir {path_prefix}; ln -s {path_prefix} {path_prefix}.in; ln -s /tmp {path_prefix}.out"
    )
    result = turns.validate_options(chat_box, "claude", "plan", f"{path_prefix}.in")
    assert f"/workspace/{result.working_directory}" == path_prefix
    assert (
        "not a directory inside"
        in turns.run_turn(
            chat_box, "claude", "Hi", working_directory=f"{path_prefix}.out"
        ).rejection
    )


def test_only_the_chat_service_can_start_an_agent(chat_box):
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{paths.TURNS_SOCKET}')"
    for user in ("clide", "clide-portal", "clide-chat"):
        process = chat_box.run(paths.PYTHON, "-Ic", connect, user=user)
        assert ("PermissionError" in process.stderr) == (user != "clide-chat")
    assert "Only an agent that a chat" in chat_box.run_as_agent("clide post hello").stderr


@slow
def test_halt_stops_turn_with_message(chat_box):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(turns.run_turn, chat_box, "claude", "RUN[tail -f /etc/hostname]")
        wait_until(lambda: chat_box.run_as_agent("pgrep -x tail").succeeded, timeout_seconds=30)
        chat_box.run_cli("halt")
    assert running.result().state == "stopped"
    assert "clide halt" in running.result().error_message


@slow
def test_agent_and_its_daemons_end_with_the_chat_service(chat_box):
    freeze = "(setsid tail -f /etc/hostname &); kill -STOP $PPID; sleep 99"
    with ThreadPoolExecutor() as pool:
        pool.submit(turns.run_shell_command, chat_box, freeze)
        wait_until(lambda: chat_box.run_as_agent("pgrep -r T -f 'agent[.]headless'").succeeded)
        assert chat_box.run_as_agent("pgrep -x tail").succeeded
        driver = chat_box.run_as_root("pgrep -u clide-chat -f 'class Listener'").stdout.strip()
        assert chat_box.run_as_root(f"kill -KILL {driver}").succeeded
    wait_until(lambda: chat_box.run_as_agent("pgrep -x tail || pgrep -f 'agent[.]headless'").failed)


@slow
@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_post_and_request_need_no_permission_but_chained_commands_do(chat_box, agent, path_prefix):
    commands = [
        "clide post 'Half way.'",
        f"clide request {agent}.test --reason 'the docs' --wait 1s",
        f"clide post a; git init -q {path_prefix}.after",
        f"clide post $(git init -q {path_prefix}.inside)",
        f"clide post b >/tmp/{agent}.redirected",
        f"clide post c\ngit init -q {path_prefix}.line",
        "LD_PRELOAD=./absent.so clide post variable",
    ]
    tool = {"claude": "Bash", "gemini": "run_shell_command"}[agent]
    prompt = " ".join(format_tool_call(tool, command=command) for command in commands)
    process = chat_box.run_cli("run", "--json", f"--agent={agent}", "--mode=acceptEdits", prompt)
    task = json.loads(process.stdout)
    assert (task["mode"], task["state"]) == ("acceptEdits", "done"), task
    assert [post["text"] for post in task["posts"]] == ["Half way."], task
    assert f"{agent}.test" in str(chat_box.read_audit_events(event="request"))
    assert get_created_suffixes(chat_box, path_prefix) == set()
    assert chat_box.run_as_agent(f"ls /tmp/{agent}.redirected").failed
