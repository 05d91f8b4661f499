"""Decides which paths a file tool may access."""

import os

from clide.lib.guard.context import WORKSPACE, CallContext, GuardDenialError
from clide.lib.guard.rules import Rules

_CREDENTIAL_DIRECTORIES = (".ssh", ".aws", ".gnupg", ".kube", ".docker")
_CREDENTIAL_FILES = (".netrc", ".pgpass")
_PRIVATE_KEY_NAMES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk")
_SYSTEM_CREDENTIAL_PREFIXES = ("/etc/shadow", "/etc/gshadow", "/etc/sudoers", "/etc/ssh/ssh_host_")
_PUBLIC_SSH_FILES = ("config", "known_hosts", "known_hosts.old", "known_hosts2", "authorized_keys")
# Projects keep build files in directories of these names, so there only the login file is denied.
_PROJECT_CREDENTIAL_FILES = {".docker": "config.json", ".aws": "credentials"}
_UPLOAD_DIRECTORIES = ("/var/lib/clide/uploads", "/var/lib/clide/inbox")
# Shared by the agents. Each descriptor adds its own directories.
_SKILLS_DIRECTORY = "~/.agents/skills"


def check_credentials(path_argument: str, access: str, context: CallContext, rules: Rules) -> None:
    """`access` is "read", "write", or "search" for a tool that reads a directory recursively."""
    if rules.allow_credential_files:
        return
    normalized_path, *real_paths = _resolve_path(path_argument, context)
    # Entries of the home directory may be symlinks, for example into a dotfiles repository.
    stores = {
        name: context.resolve_path(f"{rules.home}/{name}")
        for name in (*_CREDENTIAL_DIRECTORIES, *_CREDENTIAL_FILES)
    }
    for real_path in real_paths:
        aliases = [
            f"/{name}{real_path[len(store_path) :]}"
            for name, store_path in stores.items()
            if _is_within(real_path, store_path)
        ]
        contains_credential = access == "search" and any(
            _is_within(store, real_path) and os.path.exists(store) for store in stores.values()
        )
        if contains_credential or any(
            _is_credential(path, access) for path in (normalized_path, real_path, *aliases)
        ):
            raise GuardDenialError(
                "credential file",
                "That path is or holds a credential, which file tools may not touch. Use a"
                " narrower path, or ask the user for what you need.",
                real_path,
            )


def check_confinement(path_argument: str, context: CallContext, rules: Rules) -> None:
    if not rules.confine_files:
        return
    _, *real_paths = _resolve_path(path_argument, context)
    working_directories = (
        (rules.home + path[1:] if path[0] == "~" else path).replace("${UID}", str(os.getuid()))
        for path in (_SKILLS_DIRECTORY, *rules.working_directories)
    )
    directories = (WORKSPACE, *rules.mounts, *_UPLOAD_DIRECTORIES, *working_directories)
    for real_path in real_paths:
        is_agent_temp_file = os.path.dirname(real_path) == "/tmp" and any(
            marker in real_path for marker in rules.temp_file_markers
        )
        if not is_agent_temp_file and not any(_is_within(real_path, path) for path in directories):
            raise GuardDenialError(
                "outside the workspace",
                f"The operator keeps file tools inside {', '.join([WORKSPACE, *rules.mounts])}."
                " Use a path there.",
                real_path,
            )


def _resolve_path(path_argument: str, context: CallContext) -> tuple[str, ...]:
    """Return the normalized path, followed by each real path that it can resolve to."""
    path_argument = path_argument.strip()
    if path_argument.startswith("file://"):
        from urllib.parse import unquote, urlsplit

        path_argument = unquote(urlsplit(path_argument).path)
    if path_argument == "~" or path_argument.startswith("~/"):
        path_argument = context.variables["HOME"] + path_argument[1:]
    path = "/" + os.path.join(context.working_directory, path_argument).lstrip("/")
    normalized_path = os.path.normpath(path)
    # Some tools collapse `..` before they follow symlinks, and some after.
    return normalized_path, *map(context.resolve_path, dict.fromkeys((normalized_path, path)))


def _is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(directory.rstrip("/") + "/")


def _is_credential(path: str, access: str) -> bool:
    parts = path.split("/")
    name = parts[-1]
    if _is_within(path, "/root") or name in _CREDENTIAL_FILES or name in _PRIVATE_KEY_NAMES:
        return True
    if path.startswith(_SYSTEM_CREDENTIAL_PREFIXES):
        return not name.endswith(".pub")
    for directory in set(_CREDENTIAL_DIRECTORIES).intersection(parts):
        if directory == ".ssh":
            is_public = (
                name in _PUBLIC_SSH_FILES
                or name.endswith(".pub")
                or "/.ssh/config.d/" in f"{path}/"
            )
            if access == "write" or not is_public:
                return True
        elif (
            not _is_within(path, WORKSPACE)
            or _PROJECT_CREDENTIAL_FILES.get(directory, name) == name
        ):
            return True
    return False
