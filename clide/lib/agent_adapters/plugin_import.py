"""What an adapter's `import_plugins` may do on the host. See docs/import.md."""

from typing import Any, Protocol


class PluginHost(Protocol):
    """A relative path starts at the agent's directory. Every value is checked for credentials."""

    def read_document(self, path: str) -> dict[str, Any]:
        """Return an empty table if the JSON or TOML file at `path` is missing or rejected."""

    def list_directory(self, path: str) -> list[str]:
        """Return the subdirectories' paths, the most recently modified one last."""

    def add_plugin(
        self,
        referrer: str,
        path: object,
        *,
        target: str | None = None,
        root: str | None = None,
        is_file: bool = False,
    ) -> bool:
        """Copy `path`, which the file `referrer` names, and return whether it was copied.

        `path` must be within `root`, and be a regular file if `is_file`.
        """

    def add_value(self, document: str, keys: list[str], value: Any) -> None: ...

    def add_item(self, document: str, keys: list[str], item: Any, identity_key: str) -> None:
        """Append `item` to the list at `keys`. The agent may rewrite all but its `identity_key`."""

    def add_server(self, document: str, keys: list[str], server: Any) -> None: ...

    def include_instructions(self, target: str) -> None:
        """Make the agent's instructions `@`-import `target`, if that file was copied."""

    def get_box_path(self, target: str) -> str: ...

    def is_in_project(self, path: object) -> bool: ...

    def covers_project(self, directory: str) -> bool: ...

    def report_omission(self, message: str) -> None: ...
