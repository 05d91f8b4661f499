"""Expands presets into entries, and finds the preset that would allow a denied request."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from clide.catalog.providers import load_presets
from clide.policy import go_modules, names
from clide.policy.entry import Entry
from clide.policy.rule import format_request_line
from clide.policy.syntax import EntryList, parse_entry

# From image/find_registries.py. Maps a preset to the URLs that its client was configured for.
Registries = Mapping[str, Sequence[str]]


def list_preset_entries(listing: EntryList, registries: Registries) -> Iterator[Entry]:
    """Yield the entries of each enabled preset, and the deny entries of each `!@name`."""
    enabled_entries: list[Entry] = []
    denied_entries: list[Entry] = []
    for name, preset in load_presets().items():
        is_enabled = listing.presets.get(name)
        source_file = listing.ecosystems.get(f"@{name}")
        if is_enabled is None and not (preset.built_in or source_file):
            continue
        origin, skipped_hosts = preset.title, set()
        if is_enabled is None and source_file:
            origin += f" (@{name} for {source_file})"
            # A rule would override the operator's `passthrough:` entry for its host.
            skipped_hosts = {entry.host for entry in listing.entries if entry.is_passthrough}
        entries = [
            entry
            for entry in expand_preset(name, registries.get(name, ()), origin)
            if skipped_hosts.isdisjoint(names.list_matching_patterns(str(entry.host)))
        ]
        if name == go_modules.PRESET:
            entries += list(_list_recorded_module_entries(listing, entries, origin))
            entries += list(go_modules.list_checksum_entries([*listing.entries, *entries], origin))
        (denied_entries if is_enabled is False else enabled_entries).extend(entries)
    yield from enabled_entries
    mirror_origins = registries.get("repository_managers", ())
    yield from go_modules.list_mirror_denials(mirror_origins, listing.entries)
    # Another preset keeps its own paths on a shared host, such as a storage service.
    shared_hosts = {entry.host for entry in enabled_entries}
    yield from dict.fromkeys(
        replace(entry, removes=True)
        if entry.host in shared_hosts and entry.rule and entry.rule.path != "/*"
        else Entry(entry.host, removes=True, origin=entry.origin)
        for entry in denied_entries
    )


def list_public_log_hosts(entries: Sequence[Entry]) -> list[str]:
    """Return the hosts of each enabled preset whose download logs reach third parties."""
    titles = {preset.title for preset in load_presets().values() if preset.has_public_logs}
    return sorted({str(e.host) for e in entries if _get_preset_title(e) in titles})


def expand_preset(name: str, urls: Sequence[str], origin: str) -> Iterator[Entry]:
    """`urls` replace `{registry}`."""
    for entry_text in load_presets()[name].entries:
        if "{registry}" not in entry_text:
            yield parse_entry(entry_text, origin)
            continue
        for url in urls:
            # A mirror with no valid host name, such as one on loopback, is skipped.
            with suppress(ValueError):
                yield parse_entry(entry_text.replace("{registry}", url), origin)


def get_preset_state(entries: Iterable[Entry], name: str) -> bool | None:
    """Return True if `entries` have the preset, False if they have `!@name`, or else None."""
    title = load_presets()[name].title
    removals = [entry.removes for entry in entries if _get_preset_title(entry) == title]
    return not all(removals) if removals else None


def list_closed_presets(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Map each preset that is neither enabled nor denied to the entries that it would add."""
    titles = {_get_preset_title(entry) for entry in entries}
    return {
        name: _list_optional_entries(name)
        for name, preset in load_presets().items()
        if not preset.built_in and preset.title not in titles
    }


def find_matching_presets(
    candidates: Mapping[str, Sequence[Entry]], host: str, method: str | None, path: str
) -> list[str]:
    """Return the presets that allow a request, or without `method` any request to `host`."""
    patterns = names.list_matching_patterns(host)
    line = method and format_request_line(method, host, 443, path)
    return [
        name
        for name, entries in candidates.items()
        if any(e.host in patterns and (not line or e.request_matcher.search(line)) for e in entries)
    ]


@cache
def _list_optional_entries(name: str) -> list[Entry]:
    entries = list(expand_preset(name, (), load_presets()[name].title))
    return [*entries, *go_modules.list_checksum_entries(entries, load_presets()[name].title)]


def _list_recorded_module_entries(
    listing: EntryList, code_host_entries: Sequence[Entry], origin: str
) -> Iterator[Entry]:
    for module_path in filter(go_modules.is_module_path, listing.ecosystems):
        line = format_request_line("GET", go_modules.PROXY, 443, f"/{module_path}/@latest")
        if not any(entry.request_matcher.search(line) for entry in code_host_entries):
            yield go_modules.create_module_entry(module_path, origin)


def _get_preset_title(entry: Entry) -> str:
    """A detected preset's origin also names the file that enabled it, in parentheses."""
    return entry.origin.partition(" (")[0]
