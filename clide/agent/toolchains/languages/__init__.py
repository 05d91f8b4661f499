"""One optional module for each toolchain, with the toolchain's name. Each function is optional.

`read_requirement(path, text)` returns the Requirement in one version file, or None, and raises
ValueError for malformed content. `parse_version(text)` converts a version from .tool-versions,
mise.toml or `clide install` to a conda version spec. `adjust_requirement(requirement, files)`
returns the final Requirement. `configure_launch(launch)` edits the Launch.

`apply_command(requirement, command)` returns the Requirement for a command such as python3.11.
`is_probe(command, arguments)` is True for a call that must install nothing.
`select_project_installation(launch)` sets `launch.argv` and returns True if the project contains
the tool. For a source other than conda-forge, `list_versions(launch)` returns its versions, and
`install_version(launch)` returns the prefix that holds `launch.version`.
"""
