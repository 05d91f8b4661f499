"""Every argument of every command, with extreme numbers and undecodable bytes."""

import pytest

from tests.lab.cli_arguments import EXTREME_VALUES, generate_command_lines


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_no_argument_causes_a_traceback_or_blames_the_box(start_box):
    box = start_box({"CLIDE_RELAY_SERVE": "true"})

    def run_command(arguments):
        result = box.run_cli(*arguments, input="", errors="backslashreplace")
        return arguments, result.stdout + result.stderr

    command_lines = [line for value in EXTREME_VALUES for line in generate_command_lines(value)]
    outputs = map(run_command, command_lines)
    false_causes = (
        "Traceback",
        "not answer",
        "No response",
        "whether the box runs",
        "is damaged",
        "is corrupt",
        "JSON is",
    )
    assert [item for item in outputs if any(cause in item[1] for cause in false_causes)] == []
