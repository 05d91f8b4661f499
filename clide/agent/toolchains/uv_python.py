"""For clide-uv: installs the Python in each argument, and prints the directories for PATH."""

import sys

from clide.agent.toolchains import resolver
from clide.agent.toolchains.entry_point import run_and_exit
from clide.agent.toolchains.languages import python
from clide.catalog.toolchains import load_toolchain
from clide.util.errors import InvalidInputError, escape_text

# clide-uv leaves such a request, for example a path, to uv.
_EXIT_NOT_A_VERSION = 3


def install_interpreters(requests: list[str]) -> int:
    try:
        requirements = [python.parse_request(text) for text in requests if not text.startswith("-")]
    except ValueError as error:
        raise InvalidInputError(f"{escape_text(str(error))}. Write one such as >=3.12.") from None
    if None in requirements:
        return _EXIT_NOT_A_VERSION
    toolchain = load_toolchain("python")
    launches = [resolver.resolve_launch(toolchain, "python", [], item) for item in requirements]
    print(":".join(str(launch.path[0]) for launch in launches), flush=True)
    return 0


if __name__ == "__main__":
    run_and_exit(lambda: install_interpreters(sys.argv[1:]), error_status=1)
