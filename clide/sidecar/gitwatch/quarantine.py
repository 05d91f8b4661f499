"""Quarantines content that is neither safe nor the user's, and restores it once trusted."""

import errno
import os
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from posixpath import basename, dirname, join

from clide.lib.git import config_syntax, safety
from clide.lib.git.config_syntax import UNPARSED_KEY, Setting
from clide.lib.workspace.tree import FILE, LINK, OPAQUE, File, Tree
from clide.sidecar.gitwatch import signing
from clide.sidecar.gitwatch.authorship import AuthorshipTracker
from clide.sidecar.gitwatch.store import Finding, WatcherStore
from clide.util.errors import ConflictError, escape_text, quote_text

FORM_HOOK, FORM_FILE, FORM_SETTINGS, FORM_COMMANDS = "hook", "whole", "settings", "commands"
_LFS_HOOK = re.compile(r'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs [a-z-]+ "\$@"\n')
_LOCK_TIMEOUT_SECONDS = 0.02
# Git reads any file in the first two as a remote, and deletes the others when it finishes.
_UNSUITABLE_DIRECTORY_NAMES = ("remotes", "branches", "rebase-merge", "sequencer")


class Quarantine:
    def __init__(self, tree: Tree, store: WatcherStore, authorship: AuthorshipTracker) -> None:
        self._tree, self._store, self._authorship = tree, store, authorship

    def check_file(self, path: str, file: File, subject: str, form: str = FORM_FILE) -> bool:
        """Return whether `file` may stay.

        Otherwise quarantine it and restore the user's version.
        """
        record = self._store.get_record(path)
        if record.current and file.version.is_equivalent_to(record.current):
            return True
        description = (
            f"{subject} was {'changed' if record.current else 'added'}, and is quarantined"
        )
        finding = _make_finding(path, description, file, form)
        if self.is_trusted_version(path, file) or self._is_user_change(finding, file.ctime):
            self._store.trust_file(path, file)
            return True
        if (
            record.current
            and _is_lfs_hook(file)
            and _is_lfs_hook(self._store.read_version(record.current))
        ):
            # Each run of the box's Git LFS rewrites the hooks of an older version.
            self._tree.write_entry(path, self._store.read_version(record.current))
            return False
        self._store.add_finding(finding, file.content)
        try:
            self._tree.rename_entry(path, _get_quarantine_path(finding))
        except IsADirectoryError:
            self._tree.rename_entry(path, _get_quarantine_path(finding) + secrets.token_hex(8))
        # rename(2) has no effect if both paths are hard links to the same inode.
        if (
            remaining_file := self._tree.read_entry(path)
        ) and remaining_file.version == file.version:
            self._tree.remove_entry(path)
        if record.current and record.current.kind != OPAQUE:
            self._tree.write_entry(path, self._store.read_version(record.current))
        return False

    def is_trusted_version(self, path: str, file: File) -> bool:
        return any(map(file.version.is_equivalent_to, self._store.get_record(path).versions))

    def trust_if_user_change(self, path: str, file: File) -> None:
        if not self._store.get_record(path).current and self._authorship.is_user_change(
            path, file.ctime
        ):
            self._store.trust_file(path, file)

    def report_missing_file(
        self, path: str, current_file: File | None, repo_root: str
    ) -> str | None:
        """Report a missing or disabled trusted file, and return the finding's id.

        The file is not restored automatically: that would conflict with `rm -rf` and branch
        switches.
        """
        current = self._store.get_record(path).current
        if not current or (current_file and current_file.version.is_equivalent_to(current)):
            return None
        file = self._store.read_version(current)
        description = f"your hook was {'disabled' if current_file else 'removed'}"
        finding = _make_finding(path, description, file, FORM_FILE, missing_from=repo_root)
        if self._is_user_change(finding, current_file.ctime if current_file else 0):
            self._store.edit_record(path).current = None
            return None
        self._store.add_finding(finding, file.content)
        return finding.id

    def check_settings(
        self, path: str, file: File, is_safe: Callable[[Setting], bool]
    ) -> list[Setting]:
        """Quarantine the untrusted settings, and return those that remain."""
        present = list(
            dict.fromkeys(span.setting for span in config_syntax.parse_config(file.text))
        )
        switches = [
            setting
            for setting in present
            if signing.is_signing_setting(setting) and is_safe(setting)
        ]
        signing.record_signing_settings(self._store, path, switches)
        # Enabled signing is tracked too, so that it is restored if the agent replaces it.
        tracked = [
            setting
            for setting in present
            if signing.enables_signing(setting) or not is_safe(setting)
        ]
        untrusted = self._filter_untrusted_settings(path, file, tracked, _make_settings_finding)
        record = self._store.get_record(path)
        if added := [
            setting
            for setting in tracked
            if setting not in untrusted and setting not in record.active
        ]:
            replaced_keys = {setting.key for setting in added}
            retained = [
                setting
                for setting in record.active
                if setting in tracked or setting.key not in replaced_keys
            ]
            self._store.edit_record(path).active = retained + added
        if not untrusted:
            return present
        keys = {setting.key for setting in untrusted} - {UNPARSED_KEY}
        displaced = [
            setting for setting in record.active if setting.key in keys and setting not in tracked
        ]
        remaining_text = config_syntax.remove_settings(file.text, set(untrusted))
        try:
            text = config_syntax.append_settings(remaining_text, displaced)
            self._quarantine_lines(*_make_settings_finding(path, list(untrusted)), file, text)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # The agent can fill the disk.
            self._tree.overwrite_file(path, file.content, os.fsencode(remaining_text))
            displaced = []
        return [setting for setting in present if setting not in untrusted] + displaced

    def report_missing_settings(
        self, path: str, current_file: File | None, repo_root: str
    ) -> str | None:
        active = [
            setting
            for setting in self._store.get_record(path).active
            if setting.key != UNPARSED_KEY
        ]
        if not active:
            return None
        present = {
            span.setting
            for span in config_syntax.parse_config(current_file.text if current_file else "")
        }
        if not (missing := [setting for setting in active if setting not in present]):
            return None
        finding, file = _make_settings_finding(path, missing)
        finding.description = f"your setting was removed: {_format_keys(missing)}"
        finding.missing_from = repo_root
        if self._is_user_change(finding, current_file.ctime if current_file else 0):
            self._store.edit_record(path).active = [
                setting for setting in active if setting in present
            ]
            return None
        self._store.add_finding(finding, file.content)
        return finding.id

    def check_rebase_commands(self, path: str, file: File) -> None:
        commands = [Setting(FORM_COMMANDS, line) for line in safety.find_exec_lines(file.text)]
        if untrusted := self._filter_untrusted_settings(
            path, file, commands, _make_commands_finding
        ):
            untrusted_lines = {command.value or "" for command in untrusted}
            text = safety.disable_exec_lines(file.text, untrusted_lines)
            self._quarantine_lines(*_make_commands_finding(path, list(untrusted)), file, text)

    def trust_finding(self, finding: Finding) -> None:
        path, file = finding.path, self._store.read_version(finding.version)
        quarantine_path = _get_quarantine_path(finding)
        if file.kind == OPAQUE:
            suggested_fix = (
                f"rename {quote_text(quarantine_path, 200)} back"
                if finding.missing_from is None
                else "`clide undo` it"
            )
            raise ConflictError(
                f"Cannot restore {quote_text(path)}: no copy is stored, because it is not a"
                f" regular file of at most 1 MiB. With the box stopped, {suggested_fix}."
            )
        if finding.missing_from is not None and self._tree.get_status(finding.missing_from):
            with self._tree.open_directory(dirname(path), create_missing=True):
                pass
        if finding.form in (FORM_SETTINGS, FORM_COMMANDS):
            self._restore_lines(finding, file)
        else:
            # A hook is often quarantined after it is written but before its chmod.
            mode = file.mode | (file.mode & 0o444) >> 2 if finding.form == FORM_HOOK else file.mode
            self._tree.write_entry(path, replace(file, mode=mode))
            self._store.trust_file(path, replace(file, mode=mode))
        self._store.remove_finding(finding.id)
        if (
            quarantined_file := self._tree.read_entry(quarantine_path)
        ) and quarantined_file.version.digest == (finding.source_digest or file.version.digest):
            self._tree.remove_entry(quarantine_path)

    def forget_finding(self, finding: Finding) -> None:
        if finding.missing_from is not None and finding.form == FORM_SETTINGS:
            missing = {
                span.setting
                for span in config_syntax.parse_config(
                    self._store.read_version(finding.version).text
                )
            }
            record = self._store.edit_record(finding.path)
            record.active = [setting for setting in record.active if setting not in missing]
        elif finding.missing_from is not None:
            self._store.edit_record(finding.path).current = None
        self._store.remove_finding(finding.id)

    def _restore_lines(self, finding: Finding, lines: File) -> None:
        current_file = self._tree.read_entry(finding.path)
        if current_file and current_file.kind != FILE:
            raise ConflictError(
                f"Cannot restore {quote_text(finding.path)}: it is no longer a regular file. Fix"
                " that first."
            )
        current_text = current_file.text if current_file else ""
        if finding.form == FORM_COMMANDS:
            settings = [Setting(FORM_COMMANDS, line) for line in safety.find_exec_lines(lines.text)]
            text = safety.restore_exec_lines(current_text, lines.text.split("\n"))
        else:
            settings = [span.setting for span in config_syntax.parse_config(lines.text)]
            keys = {setting.key for setting in settings}
            active = self._store.get_record(finding.path).active
            # Git uses the last value of a repeated key, so earlier values can remain.
            text = config_syntax.append_settings(
                config_syntax.remove_settings(current_text, set(settings)), settings
            )
            original = self._tree.read_entry(_get_quarantine_path(finding))
            is_intact = original is not None and original.version.digest == finding.source_digest
            if (
                original
                and is_intact
                and config_syntax.remove_settings(original.text, set(settings)) == current_text
            ):
                # Restore the exact bytes, because the file may be tracked.
                text = original.text
            self._store.edit_record(finding.path).active = [
                setting for setting in active if setting.key not in keys
            ]
        self._rewrite_file(finding.path, current_file, text)
        self._store.trust_settings(finding.path, settings)

    def _filter_untrusted_settings(
        self,
        path: str,
        file: File,
        tracked: list[Setting],
        make_finding: Callable[[str, list[Setting]], tuple[Finding, File]],
    ) -> dict[Setting, None]:
        trusted = set(self._store.get_record(path).settings)
        untrusted = dict.fromkeys(setting for setting in tracked if setting not in trusted)
        if untrusted and self._is_user_change(make_finding(path, list(untrusted))[0], file.ctime):
            self._store.trust_settings(path, list(untrusted))
            return {}
        return untrusted

    def _is_user_change(self, finding: Finding, ctime: float) -> bool:
        """A listed finding stays untrusted, even if an undo restores it in a trusted interval."""
        is_listed = finding.id in self._store.state.findings
        return not is_listed and self._authorship.is_user_change(finding.path, ctime)

    def _quarantine_lines(self, finding: Finding, lines: File, original: File, text: str) -> None:
        """The original inode is retained, because a writer may still have it open."""
        finding.source_digest = original.version.digest
        self._store.add_finding(finding, lines.content)
        self._rewrite_file(finding.path, original, text, _get_quarantine_path(finding))

    def _rewrite_file(
        self, path: str, original: File | None, text: str, quarantine_path: str | None = None
    ) -> None:
        """Rewrite under git's lock file.

        After a timeout, proceed without it, so that a stale lock cannot protect a setting.
        """
        lock_path, deadline = f"{path}.lock", time.monotonic() + _LOCK_TIMEOUT_SECONDS
        has_lock = False
        while not has_lock and time.monotonic() < deadline:
            try:
                self._tree.create_empty_file(lock_path)
                has_lock = True
            except FileExistsError:
                time.sleep(0.002)
        try:
            current_file = self._tree.read_entry(path)
            if (current_file and current_file.content) != (original and original.content):
                raise BlockingIOError(0, "it was modified concurrently")
            self._tree.write_entry(
                path,
                File(FILE, os.fsencode(text), original.mode if original else 0o644),
                quarantine_path,
            )
        finally:
            if has_lock:
                self._tree.remove_entry(lock_path)


def _is_lfs_hook(file: File) -> bool:
    return file.kind == FILE and bool(_LFS_HOOK.fullmatch(file.text))


def _make_finding(
    path: str, description: str, file: File, form: str, missing_from: str | None = None
) -> Finding:
    form = FORM_FILE if file.kind == LINK else form
    return Finding(path, description, file.version, len(file.content), form, missing_from)


def _make_settings_finding(path: str, settings: list[Setting]) -> tuple[Finding, File]:
    file = File(FILE, os.fsencode("".join(map(str, settings))), 0o600)
    is_signing = all(map(signing.is_signing_setting, settings))
    effect = "disables signing" if is_signing else "may run a program"
    description = f"a setting that {effect} is quarantined: {_format_keys(settings)}"
    return _make_finding(path, description, file, FORM_SETTINGS), file


def _make_commands_finding(path: str, commands: list[Setting]) -> tuple[Finding, File]:
    file = File(FILE, os.fsencode("".join(f"{command.value}\n" for command in commands)), 0o600)
    return _make_finding(path, "a rebase's exec line is quarantined", file, FORM_COMMANDS), file


def _format_keys(settings: list[Setting]) -> str:
    keys = list(dict.fromkeys(setting.key or "text that git cannot parse" for setting in settings))
    suffix = f" and {len(keys) - 3} more" if len(keys) > 3 else ""
    return ", ".join(escape_text(key[:60]) for key in keys[:3]) + suffix


def _get_quarantine_path(finding: Finding) -> str:
    """The name starts with a dot, so that a hook that runs every file of a directory skips it."""
    directory = dirname(finding.path)
    if basename(directory) in _UNSUITABLE_DIRECTORY_NAMES:
        directory = dirname(directory)
    return join(directory, f".{basename(finding.path)[:40]}.set-aside-by-clide-{finding.id}")
