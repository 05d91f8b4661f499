"""The shims and the installer, with small packages on the lab's conda-forge channel.

The versions start with 0, so that no real package in the shared channel is a substitute.
"""

import secrets
import sys
import tarfile
import zipfile

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab import terminal, turns
from tests.lab.conda_channel import PREFIX, CondaChannel

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STORE = f"~/{paths.TOOLCHAIN_STORE_IN_HOME}"
GO_VERSIONS = ("0.1.0", "0.2.0", "0.2.5", "0.3.1", "0.4.0", "0.5.0", "0.6.0", "0.7.0")


@pytest.fixture(scope="module")
def channel(lab):
    channel = CondaChannel.from_lab(lab)
    for version in GO_VERSIONS:
        channel.add_program("go", version)
    return channel


@pytest.fixture
def project(box, channel):
    """An empty directory in the shared box's workspace."""
    directory = f"/workspace/toolchains-{secrets.token_hex(4)}"
    assert box.run_as_agent(f"mkdir {directory}").succeeded
    yield directory
    box.run_as_agent(f"rm -rf {directory}")


@pytest.fixture
def run_script(box, project):
    return lambda script: box.run_as_agent(f"cd {project}\n{script}")


def test_first_use_installs_and_later_uses_need_no_network(lab, box, run_script):
    result = run_script("echo 0.1 >.go-version; go test 'a b'")
    assert result.stdout == "go 0.1.0 test a b\n"
    assert result.stderr == "clide: Installing go-0.1.0 from conda-forge (0 MB).\n"
    get_arrivals = lab.record_arrivals()
    result = run_script("mkdir -p a/b; cd a/b; HOME=/nonexistent go vet; echo 0.1 >.go-version; go")
    assert (result.stdout, result.stderr) == ("go 0.1.0 vet\ngo 0.1.0\n", "")
    assert get_arrivals("packet", box, port=443) == []


def test_warm_shim_starts_no_python(run_script):
    assert run_script("echo 0.1 >.go-version; go build").succeeded
    trace = run_script(f"bash -px {paths.SHIMS}/go build").stderr
    assert "+ exec " in trace
    assert paths.PYTHON not in trace


def test_new_changed_and_deleted_version_files_take_effect(run_script):
    result = run_script("""
        mkdir app; echo 'golang 0.1' >.tool-versions; cd app; go
        echo 0.2.0 >.go-version; go
        echo 0.1.0 >.go-version; go
        echo 0.2.0 >older; touch -d yesterday older; mv older .go-version; go
        rm .go-version; go
    """)
    assert result.stdout.split()[1::2] == ["0.1.0", "0.2.0", "0.1.0", "0.2.0", "0.1.0"]


def test_every_entrance_and_caller_finds_the_toolchain(box, project, run_script):
    result = run_script(r"""
        echo 0.1 >.go-version
        printf 'all:\n\t@go make\n' >Makefile; make
        echo '{"scripts": {"test": "go npm"}}' >package.json; npm --silent test
        echo '#!/usr/bin/env go' >script; chmod +x script; ./script
        bash -lc 'go login'
    """)
    assert result.stdout.split()[2::3] == ["make", "npm", "./script", "login"], result.stderr
    assert box.run_cli("exec", "env", "-C", project, "go", "exec").stdout == "go 0.1.0 exec\n"
    chat_result = turns.run_shell_command(box, f"cd {project}; go chat")
    assert "go 0.1.0 chat" in str(chat_result)
    with terminal.open_terminal(box.url, terminal.log_in(box)) as session:
        assert session.run(f"cd {project}; go terminal") == "go 0.1.0 terminal"


def test_command_gets_stdin_variables_and_its_own_version_for_children(channel, run_script):
    script = f"""#!/usr/bin/python3
import os, subprocess, sys
if sys.argv[1] == "child":
    print("{PREFIX}".split("/")[-1][:10])
else:
    print(input(), os.environ["a.b"], flush=True)
    sys.exit(subprocess.call(["deno", "child"], cwd="/") + 3)
"""
    channel.add_package("deno", "0.1.0", {"bin/deno": script})
    channel.add_program("deno", "0.2.0")
    assert run_script("echo 0.2 >.dvmrc; deno").succeeded
    result = run_script("echo 0.1 >.dvmrc; echo line | env a.b=value deno parent; echo $?")
    assert result.stdout == "line value\ndeno-0.1.0\n3\n"


def test_missing_version_gets_the_nearest_with_one_notice(run_script):
    result = run_script("echo 0.3.9 >.go-version; go; mkdir a; cp .go-version a; cd a; go")
    assert result.stdout == "go 0.3.1\n" * 2
    assert result.stderr.count("conda-forge has no go 0.3.9. Using 0.3.1, the nearest.") == 1


def test_unknown_version_and_unknown_tool_get_one_line_each(run_script):
    result = run_script("printf 'go 9.1\nno-such-tool 1\n' >.tool-versions; go; no-such-tool")
    version_line, tool_line = result.stderr.splitlines()
    assert "Cannot install go 9.1: conda-forge has no compatible version" in version_line
    assert "conda-forge has no build of it for" in tool_line


def test_probe_and_completion_download_nothing(lab, box, run_script):
    get_arrivals = lab.record_arrivals()
    result = run_script("""
        dotnet --version; echo $?
        echo 0.4 >.go-version; COMP_LINE='go b' go build; echo $?
    """)
    assert result.stdout == "127\n127\n"
    assert result.stderr.count("is not installed yet") == 2
    assert get_arrivals("packet", box, port=443) == []
    assert run_script("go version").stdout == "go 0.4.0 version\n"
    assert get_arrivals("packet", box, port=443)


def test_concurrent_first_uses_install_once(run_script):
    result = run_script("echo 0.5 >.go-version; go & go & go & wait")
    assert result.stdout == "go 0.5.0\n" * 3
    assert result.stderr.count("Installing") == 1


def test_tampered_archive_is_rejected_and_leaves_nothing(channel, run_script):
    archive = channel.add_program("go", "0.8.0")
    original_content = archive.read_bytes()
    archive.write_bytes(channel.add_program("go", "0.7.0").read_bytes())
    result = run_script(f"echo 0.8 >.go-version; go; ls -d {STORE}/environments/go-0.8* 2>&-")
    assert result.stdout == ""
    assert "does not match its SHA-256" in result.stderr.splitlines()[-1]
    archive.write_bytes(original_content)
    assert run_script("go").stdout == "go 0.8.0\n"


def test_tool_without_a_descriptor_is_installed_but_replaces_no_image_command(
    box, channel, project, run_script
):
    for name in ("lab-typed", "lab-called", "git"):
        channel.add_program(name, "0.1.0")
    result = run_script("echo 'lab-typed 0.1' >.tool-versions; lab-typed plan")
    assert result.stdout == "lab-typed 0.1.0 plan\n"
    run_script(r"""
        printf '[tools]\nlab-called = "0.1"\ngit = "0.1"\n' >mise.toml
        printf 'all:\n\t@lab-called; git --version\n' >Makefile
    """)
    make_command = ("env", "-C", project, "clide-enter", "make")
    assert box.run(*make_command).stdout.startswith("lab-called 0.1.0\ngit version 2.")


def test_root_never_sources_the_agents_cache(box, project, run_script):
    planted_script = f"{STORE}/launch{project}/.go-version/go.sh"
    result = run_script(
        f"echo 0.1 >.go-version; go; echo 'echo planted; exit' >{planted_script}; go"
    )
    assert result.stdout == "go 0.1.0\nplanted\n"
    trace = box.run_as_root(f"cd {project}; bash -px {paths.SHIMS}/go").stderr
    assert "exec: go: not found" in trace
    assert "_clide_script" not in trace


def test_agent_cli_uses_the_images_node(channel, run_script):
    channel.add_program("nodejs", "0.1.0", ["node"])
    result = run_script("echo 'nodejs 0.1' >.tool-versions; node; codex --version")
    assert result.stdout.startswith("node 0.1.0\ncodex-cli "), result.stderr


@pytest.mark.slow
def test_toolchain_survives_a_restart_and_is_left_out_of_backups(channel, start_box, tmp_path):
    box = start_box()
    assert box.run_as_agent("echo 0.1 >.go-version; go && touch ~/.cache/kept").succeeded
    box.run_compose("restart", "web")
    box.wait_until_healthy()
    result = box.run_as_agent("go")
    assert (result.stdout, result.stderr) == ("go 0.1.0\n", "")
    assert box.run_cli("backup", str(tmp_path / "box.zip")).returncode == 0
    names = list_home_members(tmp_path / "box.zip")
    assert "./clide/.cache/kept" in names
    assert [name for name in names if paths.TOOLCHAIN_STORE_IN_HOME in name] == []


def list_home_members(backup_path):
    with zipfile.ZipFile(backup_path) as archive:
        (name,) = (name for name in archive.namelist() if "home" in name)
        with tarfile.open(fileobj=zstd.open(archive.open(name)), mode="r|") as members:
            return members.getnames()


@pytest.mark.slow
def test_denial_and_full_disk_each_get_one_line_with_the_fix(channel, open_checkout):
    tmpfs = {"tmpfs": ["/mnt/small:size=1m,mode=1777,exec"]}
    with open_checkout({"CLIDE_ALLOWED_HOSTS": "!@conda"}, tmpfs) as box:
        box.up("web")
        (line,) = box.run_as_agent("echo 0.1 >.go-version; go").stderr.splitlines()
        assert "the firewall denies" in line
        box.write_env(CLIDE_ALLOWED_HOSTS="")
        wait_until(lambda: box.run_as_agent("go").succeeded)
        channel.add_package("go", "0.9.0", {"bin/go": "#" * 2_000_000})
        result = box.run_as_agent(f"""
            rm -r {STORE}/environments; ln -s /mnt/small {STORE}/environments
            echo 0.9 >.go-version; go; ls /mnt/small
        """)
        assert result.stdout == ""
        assert "the disk is full" in result.stderr.splitlines()[-1]


def test_missing_command_gets_one_hint_except_in_a_script(box, run_script):
    hint = "clide: If a package has that name, run: clide install lab-absent"
    result = run_script("lab-absent; echo $?; echo lab-absent >script; bash script; echo $?")
    assert result.stdout == "127\n127\n"
    assert result.stderr.count("lab-absent: command not found") == 2
    assert result.stderr.splitlines().count(hint) == 1
    assert hint in run_script("env -u BASH_ENV bash -lc lab-absent").stderr
    process = box.run_cli("exec", "lab-absent")
    assert (process.returncode, process.stderr.splitlines()[-1]) == (127, hint)


def test_version_manager_commands_succeed_but_scripts_see_no_manager(run_script):
    result = run_script("""
        echo 'golang 0.1' >.tool-versions; asdf install && mise install && sdk env && mise x -- go
        echo 'rustup show || echo $?' >script; bash script; command -v rustup pyenv mise
    """)
    assert result.stdout == "go 0.1.0\n127\n", result.stderr


def test_pin_replaces_a_listed_image_tool_only_in_its_directory(channel, run_script):
    channel.add_program("jq", "0.1.0")
    result = run_script(r"""
        printf 'jq 0.1\ngit 0.1\n' >.tool-versions
        bash -c 'jq; git --version | cut -c-13; cd /; jq -n 1+1'
    """)
    run_script(f"rm -r {STORE}/overrides")
    assert result.stdout == "jq 0.1.0\ngit version 2\n2\n", result.stderr
    assert result.stderr.count("Ignoring the project's pin of git 0.1") == 1


def test_directory_name_stays_text_in_the_cache(run_script):
    result = run_script(r"""
        name=$'a b\'"$(touch expanded)`touch expanded`*\nc'
        mkdir "$name"; cd "$name"; echo 0.1 >.go-version; go; go; echo 0.2.0 >.go-version; go; ls
    """)
    assert result.stdout == "go 0.1.0\ngo 0.1.0\ngo 0.2.0\n", result.stderr


@pytest.mark.slow
def test_agent_turn_in_a_task_installs_a_toolchain(box, project, run_script):
    run_script("echo 0.6 >.go-version")
    path = project.removeprefix("/workspace/")
    process = box.run_cli("run", f"--path={path}", "RUN[go test >output]")
    assert process.returncode == 0, process.stderr
    assert run_script("cat output").stdout == "go 0.6.0 test\n"
