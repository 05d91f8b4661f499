"""`clide install`. The host's command runs this one."""

import json
from collections.abc import Sequence

from clide.agent.packages import installer
from clide.agent.packages.installer import Installation
from clide.util import tables
from clide.util.errors import InvalidInputError


def run_install(
    names: Sequence[str], *, should_list: bool, should_remove: bool, as_json: bool
) -> None:
    if should_list == bool(names) or (should_list and should_remove):
        raise InvalidInputError(
            "Specify either names, as in `clide install libpq-dev go@1.24`, or --list alone."
        )
    requests = [installer.parse_request(name) for name in names]
    if should_list:
        installations = installer.list_installations()
    elif not should_remove:
        installations = installer.install_requests(requests)
    elif any(request.version for request in requests):
        raise InvalidInputError(
            "--remove removes every version. Specify the name without @VERSION."
        )
    else:
        installations = installer.remove_names([request.name for request in requests])
    if as_json:
        start_commands = [] if should_remove else installer.list_start_commands(installations)
        packages = [item._asdict() for item in installations]
        print(json.dumps({"packages": packages, "start_commands": start_commands}))
    elif should_list:
        tables.print_table(("NAME", "VERSION", "SOURCE"), installations)
    else:
        print_installations(installations, "removed" if should_remove else "installed")


def print_installations(installations: Sequence[Installation], state: str) -> None:
    for name, version, source in installations:
        print(f"{f'{name} {version}'.strip()} ({source}) is {state}.")
    if state == "installed":
        for command in installer.list_start_commands(installations):
            print(f"To start a server, run in the box: {command}")
