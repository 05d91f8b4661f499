"""`clide install`, sudo and apt, with small packages from a signed repository in the lab."""

import base64
import json
from pathlib import Path

import pytest

from tests.lab.conda_channel import CondaChannel
from tests.lab.debian_repository import DebianRepository

TREE = "~/.local/share/clide/packages/tree"
BUILD_BINARIES = r"""set -e; cd $(mktemp -d)
echo 'int get_answer(void) { return 42; }' |
    gcc -xc - -shared -fPIC -Wl,-soname,libanswer.so.1 -o libanswer.so
gcc -xc - -L. -lanswer -o answer <<'END'
#include <stdio.h>
int get_answer(void);
int main(void) {
    printf("%c%d\n", fgetc(fopen("/usr/share/answer/sign", "r")), get_answer());
}
END
gcc -print-multiarch; base64 -w0 libanswer.so; echo; base64 -w0 answer"""
BUILD_CLIENT = """cd $(mktemp -d)
echo '#include <answer.h>
int main(void) { return get_answer() != 42; }' | gcc -xc - -lanswer && ./a.out"""


def build_script(text):
    return f"#!/bin/sh\necho {text}\n"


@pytest.fixture(scope="module")
def repository(lab, box):
    architecture, *binaries = box.run_as_agent(BUILD_BINARIES).stdout.split()
    library, program = map(base64.b64decode, binaries)
    libraries = f"usr/lib/{architecture}"
    repository = DebianRepository(lab, "debian")
    repository.add_package("libanswer1", {f"{libraries}/libanswer.so.1": library})
    repository.add_package(
        "libanswer-dev",
        {
            "usr/include/answer.h": "int get_answer(void);\n",
            f"{libraries}/libanswer.so": Path(f"/{libraries}/libanswer.so.1"),
        },
        Depends="libanswer1",
    )
    repository.add_package(
        "answer", {"usr/bin/answer": program, "usr/share/answer/sign": "+"}, Depends="libanswer1"
    )
    repository.add_package("zlib1g", {f"{libraries}/libz.so.1": "corrupt"}, version="9:9")
    repository.add_package("new-zlib-user", {"usr/share/user/file": ""}, Depends="zlib1g (>= 9:9)")
    repository.add_package("libpq-dev", {"usr/bin/pg_config": build_script('config "$@"')})
    for name in ("first", "second", "third", "fourth", "fifth", "replaced"):
        repository.add_package(name, {f"usr/bin/{name}": build_script(name)})
    repository.add_package("tampered", {"usr/bin/tampered": ""}).write_bytes(b"other content")
    repository.publish_index()
    return repository


@pytest.fixture(scope="module")
def run_script(box, repository):
    configuration = repository.configure_box(box)
    yield lambda script: box.run_as_agent(f"{configuration}\n{script}")
    box.run_as_agent("rm -rf ~/.local/share/clide/packages ~/.cache/clide/toolchains/apt")


def test_library_builds_and_loads_in_a_shell_that_was_already_running(run_script):
    result = run_script(f"! ({BUILD_CLIENT}) && clide install libanswer-dev && {BUILD_CLIENT}")
    assert (result.succeeded, result.stdout) == (True, "libanswer-dev 1.0 (debian) is installed.\n")


def test_program_finds_its_library_and_data_until_it_is_removed(run_script, box):
    result = run_script("clide install answer >&2 && env -i $(command -v answer)")
    assert result.stdout == "+42\n", result.stderr
    listing = json.loads(box.run_cli("install", "--list", "--json").stdout)
    assert {"name": "answer", "version": "1.0", "source": "debian"} in listing["packages"]
    result = run_script("clide install --remove answer; command -v answer; ls /pkg/share/answer")
    assert result.stdout == "answer 1.0 (debian) is removed.\n"


def test_newer_build_of_an_image_library_is_not_unpacked(run_script):
    result = run_script("clide install new-zlib-user >&2 && echo text | git hash-object --stdin")
    assert result.succeeded, result.stderr
    assert run_script(f"find {TREE} -name 'libz.so*'").stdout == ""


def test_sudo_apt_installs_without_a_privilege(run_script):
    result = run_script("""set -e
        sudo apt-get update -qq >&2 && sudo DEBIAN_FRONTEND=noninteractive apt install -y first >&2
        sudo -E sh -c 'apt-get -y --no-install-recommends install second >&2 && id -u'
        first; second""")
    assert result.stdout == "1000\nfirst\nsecond\n", result.stderr
    result = run_script("sudo id")
    assert (result.succeeded, result.stdout) == (False, "")
    assert result.stderr.startswith('clide: The box has no root, so sudo runs only apt. Run "id"')


def test_well_known_command_installs_itself_and_keeps_stdout_clean(run_script):
    assert run_script("pg_config --libdir").stdout == "config --libdir\n"


def test_concurrent_installs_both_take_effect(run_script):
    result = run_script("clide install third >&2 & clide install fourth >&2; wait; third; fourth")
    assert result.stdout == "third\nfourth\n", result.stderr


def test_command_reinstalls_the_packages_after_a_change_of_image(run_script):
    # The tree of an image that lacked zlib1g and had libanswer1.
    result = run_script(f"""set -e; clide install answer >&2; cd {TREE}
        sed -i "s/$(cat /run/clide/agent/image-packages-digest)/old/" manifest.json usr/commands/*
        sed -i 's/"requested": {{/&"zlib1g": "1", /' manifest.json
        rm usr/lib/*/libanswer.so.1; cd
        answer; answer; ! clide install --list | grep zlib1g""")
    assert (result.succeeded, result.stdout) == (True, "+42\n+42\n"), result.stderr
    assert result.stderr.count("The image has changed") == 1


def test_archive_that_differs_from_the_signed_index_installs_nothing(run_script):
    result = run_script("clide install fifth tampered || command -v fifth tampered")
    assert result.stdout == ""
    assert result.stderr.splitlines()[-1].startswith("clide: Cannot download https://allowed.test/")


def test_unknown_name_gets_near_matches(lab, run_script):
    CondaChannel.from_lab(lab)
    assert run_script("clide install libanswr-dev").stderr.startswith(
        "clide: Neither Debian nor conda-forge has a package libanswr-dev, so nothing was"
        " installed. Did you mean libanswer-dev"
    )


def test_version_comes_from_conda_forge_and_replaces_debians_command(lab, box, run_script):
    for version in ("1.4", "2.0"):
        CondaChannel.from_lab(lab).add_program("replaced", version)
    assert run_script("clide install replaced >&2; replaced").stdout == "replaced\n"
    result = box.run_cli("install", "replaced@1")
    assert result.stdout == "replaced 1.4 (conda-forge) is installed.\n", result.stderr
    result = run_script("replaced; clide install replaced@3; clide install --remove replaced")
    assert result.stdout.startswith("replaced 1.4\n")
    assert result.stderr == (
        "clide: conda-forge has no replaced 3. Choose another version, such as 1.4, 2.0.\n"
    )


@pytest.mark.usefixtures("run_script")
def test_repository_signed_by_another_key_is_rejected(lab, box, repository):
    forged_repository = DebianRepository(lab, "forged")
    forged_repository.add_package("forged", {"usr/bin/forged": ""})
    forged_repository.publish_index()
    configuration = forged_repository.configure_box(box, key_repository=repository)
    result = box.run_as_agent(
        f"{configuration}; apt-get update; apt-get install --allow-unauthenticated forged"
    )
    assert "clide: apt rejected the repository's signature" in result.stderr
    assert "Missing key" in result.stderr
    assert box.run_as_agent("command -v forged").failed


def test_root_uses_the_images_apt_and_loads_nothing_of_the_agents(box):
    assert box.run_as_root("command -v apt-get sudo").stdout == "/usr/bin/apt-get\n"
    # The arguments and environment with which clide-enter starts gosu, while it is still root.
    code = """import json, os, entrypoint.common.enter as enter
os.execve = lambda *arguments: print(json.dumps(arguments))
enter.exec_as_agent(["/bin/true"])"""
    program, argv, environment = json.loads(
        box.run("/opt/clide/venv/bin/python", "-Ic", code).stdout
    )
    assert program == "/usr/sbin/gosu"
    assert [name for name in environment if name.startswith("LD_")] == []
    assert any(argument.startswith("LD_LIBRARY_PATH=/pkg/") for argument in argv)
