"""One seeded sequence of commands gives the same repository on the host and in the box."""

import random
import shlex

import pytest

from tests.slow_cases import mark_slow_except

FILE_NAMES = ["a.txt", "b.md", "src/c.py", ".env.local", "src/notes.swp", "d.bat", "ü.txt"]
LINES = ["one\n", "two \n", "three\r\n", "$Id$\n"]
REPORT = """
git log --all --topo-order --format='%H %T %an <%ae> %ai %cn <%ce> %ci %D%n%B'
git status --porcelain --ignored; git ls-files --stage --eol; git stash list; date +%z
"""
HOST_CONFIGURATIONS = {
    "default-files-and-time-zone": {
        "files": {
            ".config/git/ignore": ".env.local\n",
            ".config/git/attributes": "*.txt text ident\n*.bat text eol=crlf\n",
        },
        "variables": {"TZ": "Asia/Calcutta"},
    },
    "named-files-and-line-endings": {
        "config": "[core]\nautocrlf = true\nsafecrlf = false\nexcludesFile = ~/ignore\n"
        "attributesFile = ~/attributes\nfileMode = false\ncommentChar = %\n"
        "[commit]\ncleanup = strip\n[merge]\nff = false\nlog = true\n",
        "files": {"ignore": "*.swp\n", "attributes": "*.md -text\n"},
        "variables": {"TZ": "America/St_Johns", "GIT_COMMITTER_NAME": "From Shell"},
    },
    "conditional-includes": {
        "config": '[includeIf "gitdir:work/"]\npath = work.inc\n'
        '[includeIf "gitdir:~/other/"]\npath = other.inc\n'
        '[includeIf "onbranch:topic-*"]\npath = topic.inc\n',
        "files": {
            "work.inc": "[user]\nemail = work@example.test\n[include]\npath = nested.inc\n",
            "nested.inc": "[core]\nautocrlf = input\nexcludesFile = ~/ignore\n",
            "other.inc": "[user]\nemail = other@example.test\n",
            "topic.inc": '[author]\nname = "Topic \\"Author\\""\n',
            "ignore": "*.md\n",
        },
    },
}


def generate_script(seed, step_count=12):
    generator = random.Random(seed)
    commands = ["git init -q sequence; cd sequence; mkdir src; git commit -q --allow-empty -m root"]
    for index in range(step_count):
        is_topic = generator.random() < 0.4
        commands += [f"git switch -qc topic-{index}"] * is_topic
        for name in generator.sample(FILE_NAMES, 3):
            text = "".join(generator.choices(LINES, k=3)).encode("unicode_escape").decode()
            commands.append(f"mkdir -p src; printf {shlex.quote(text)} >> {name}")
        commands.append(generator.choice(["chmod +x *.* || :", "git stash -q", "rm -f a.txt", ":"]))
        commands.append(f"git add -A; git commit -q --allow-empty -m {index} -m '% a' -m '# b'")
        commands += [f"git switch -q main; git merge -q --no-edit topic-{index}"] * is_topic
    # The dates have no offset, so they are in the local time zone.
    dates = "export GIT_{AUTHOR,COMMITTER}_DATE=2024-07-01T12:00:00"
    return "\n".join([dates, "{", *commands, "} > /dev/null", REPORT, "cd ..; rm -rf sequence"])


@pytest.fixture
def configurable_host(cli_host):
    yield cli_host
    cli_host.run("rm -rf sequence ~/.config/git")
    cli_host.configure()


@pytest.mark.parametrize("name", mark_slow_except([*HOST_CONFIGURATIONS][:1], HOST_CONFIGURATIONS))
def test_box_gives_the_same_trees_authors_and_status(configurable_host, name):
    host, script = configurable_host, generate_script(seed=16)
    unconfigured_report = host.run(script)
    host.configure(**HOST_CONFIGURATIONS[name])
    expected_report = host.run(script)
    assert expected_report != unconfigured_report
    assert "keeps running" in host.run_cli("up").stderr
    assert host.run_in_box(script) == expected_report
