"""Command lines that put one value in each argument and option of the `clide` command."""

import typer

from clide.host.cli import parser

HUGE_NUMBER = "99999999999999999999"
UNDECODABLE_TEXT = "a\udcff"
EXTREME_VALUES = (HUGE_NUMBER, f"-{HUGE_NUMBER}", UNDECODABLE_TEXT)
# Valid values for the other required arguments. None of them starts a server or an agent.
_REQUIRED_ARGUMENTS = {
    "allow": ["a.test"],
    "approve": ["1"],
    "explain": ["a.test"],
    "forward": ["0"],
    "relay serve": ["--stdio", "--port=1"],
    "relay token add": ["name"],
    "run": ["prompt", "--mode=invalid"],
    "token add": ["name"],
    "user add": ["name"],
    "user role": ["name", "viewer"],
}


def generate_command_lines(value, command=None, path=()):
    command = command or typer.main.get_command(parser.build_app(""))
    required_arguments = _REQUIRED_ARGUMENTS.get(" ".join(path), [])
    positionals = [argument for argument in required_arguments if not argument.startswith("-")]
    options = required_arguments[len(positionals) :]
    argument_index = 0
    for parameter in command.params if path else ():
        if parameter.param_type_name == "argument":
            before, after = positionals[:argument_index], positionals[argument_index + 1 :]
            yield [*path, *options, "--", *before, value, *after]
            argument_index += 1
        elif not parameter.is_flag:
            yield [*path, *required_arguments, f"{max(parameter.opts, key=len)}={value}"]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from generate_command_lines(value, subcommand, (*path, name))
