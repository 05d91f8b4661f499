"""Gives the agent write access, by ACL, to a project owned by a uid that it must not use."""

import os
import shlex
import struct
import sys
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.prerequisites import packages
from clide.util import console
from clide.util.errors import quote_text

DEFAULT_AGENT_UID = 1000
# The box runs the agent as the project's owner from this uid up.
MIN_REGULAR_UID = 500
_ACL_USER_TAG = 2


def ensure_agent_access(project: Path) -> None:
    owner = project.stat().st_uid
    # Docker Desktop shows the files of macOS and Windows as the agent's own.
    if owner >= MIN_REGULAR_UID or sys.platform != "linux":
        return
    if not _is_granted(project):
        packages.ensure_command("setfacl", "acl")
        _grant_access(project, owner)


def _is_granted(project: Path) -> bool:
    """Read the extended attributes, so that a granted project needs no getfacl on the host."""
    try:
        acls = [os.getxattr(project, f"system.posix_acl_{kind}") for kind in ("access", "default")]
    except OSError:
        return False
    # After a 4-byte header, each entry is a tag, permission bits and an id.
    required_entry = (_ACL_USER_TAG, 0o7, DEFAULT_AGENT_UID)
    return all(required_entry in struct.iter_unpack("<HHI", acl[4:]) for acl in acls)


def _grant_access(project: Path, owner: int) -> None:
    display_path = quote_text(str(project), 200)
    owner_name = f"uid {owner}" if owner else "root"
    console.print_message(
        f"{display_path} belongs to {owner_name}, and the agent never runs as that user."
    )
    console.announce_change(f"let uid {DEFAULT_AGENT_UID} read and write it through an ACL")
    # An owner other than root needs an entry too, for the files that the agent creates.
    entries = [
        f"u:{DEFAULT_AGENT_UID}",
        f"d:u:{DEFAULT_AGENT_UID}",
        *([f"d:u:{owner}"] if owner else []),
    ]
    console.print_message(
        f"To undo that: {shlex.join(map(str, _build_undo_command(project, entries)))}"
    )
    modify = "--modify=" + ",".join(f"{entry}:rwX" for entry in entries)
    children: process.Command = ["find", project, "-mindepth", "1", "-maxdepth", "1"]
    # The directory itself comes last, so that its ACL proves that the recursion finished.
    commands: list[process.Command] = [
        [*children, "-exec", "setfacl", "--recursive", "--physical", modify, "{}", "+"],
        ["setfacl", "--physical", modify, project],
    ]
    for command in commands:
        process.check_output(
            process.prefix_with_sudo(command),
            f"Cannot set the ACL, so give {display_path} to an ordinary user with chown",
        )


def _build_undo_command(project: Path, entries: list[str]) -> process.Command:
    had_acls = process.check_output(
        process.prefix_with_sudo(["getfacl", "--recursive", "--physical", "--skip-base", project]),
        "Cannot read the project's ACLs",
    )
    removal = ["-x", ",".join(entries)] if had_acls else ["-b"]
    return process.prefix_with_sudo(["setfacl", "-R", "-P", *removal, project])
