import shlex

import pytest

from clide.agent.packages import shims
from clide.util.errors import InvalidInputError, PermissionDeniedError

APT_GET = "/opt/clide/packages/bin/apt-get"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("apt-get install -y a", f"/usr/bin/env {APT_GET} install -y a"),
        ("-E -u root /usr/bin/apt-get update", f"/usr/bin/env {APT_GET} update"),
        ("-n env A=1 B= apt-get update", f"/usr/bin/env A=1 B= {APT_GET} update"),
        ("npx playwright install-deps", "/usr/bin/env npx playwright install-deps"),
        ("-- sh -c 'apt-get update&& x'", "/usr/bin/env sh -c 'apt-get update&& x'"),
        (
            "-- sh -c 'bash \"/a/reinstall_chrome_stable_linux.sh\" '",
            "/usr/local/bin/clide install chromium",
        ),
    ],
)
def test_sudo_runs_apt(command, expected):
    assert shims.translate_sudo(shlex.split(command)) == shlex.split(expected)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", "Run the command without sudo"),
        ("-n true", 'Run "true" without sudo'),
        ("sh -c 'adapt x'", "without sudo"),
        ("-u postgres psql", 'Run "psql" without sudo'),
        ("service postgresql start", "To start PostgreSQL, run: initdb"),
        ("systemctl start redis-server", "To start Redis, run: redis-server"),
        ("echo '\x1b[2J\n'", r"\x1b[2J\n"),
    ],
)
def test_any_other_sudo_names_the_fix(command, expected):
    with pytest.raises(PermissionDeniedError) as error:
        shims.translate_sudo(shlex.split(command))
    assert expected in str(error.value)


def test_apt_option_values_are_not_package_names():
    command = shims.parse_apt_arguments(shlex.split("-o A=1 -yq install -t stable a --yes b"))
    assert (command.action, command.operands) == ("install", ["a", "b"])


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        ("./a b.deb", "dpkg-deb -x './a b.deb' "),
        ("cmake=3.1-1", "Run `clide install cmake`"),
        ("lib*", "is not a package name"),
        ("libc6-", "is not a package name"),
    ],
)
def test_unsupported_operand_names_the_fix(operand, expected):
    with pytest.raises(InvalidInputError) as error:
        shims.run_apt("apt-get", ["install", operand])
    assert expected in str(error.value)
