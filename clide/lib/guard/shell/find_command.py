"""Translates a `find` expression into the equivalent commands."""

from collections.abc import Iterator
from itertools import takewhile

from clide.lib.guard.shell.markers import MARKERS_TO_GLOB, RECURSIVE_GLOB, STAR, UNKNOWN

_EXEC_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_NON_FILTERING_PRIMARIES = (
    "-depth", "-xdev", "-mount", "-follow", "-print", "-print0", "-ls", "-true", "-a", "-and",
    "-noleaf", "-prune", "-ignore_readdir_race",
)  # fmt: skip


def iter_find_actions(words: list[str]) -> Iterator[list[str]]:
    """Yield one command per action, followed by an `echo` of the matched paths."""
    while words[:1] in (["-H"], ["-L"], ["-P"]):
        words = words[1:]
    start_paths = list(takewhile(lambda word: word[:1] != "-" and word not in ("(", "!"), words))
    remaining_words = iter(words[len(start_paths) :])
    depth_marker, file_type = RECURSIVE_GLOB, ""
    # Per open parenthesis: whether the current branch is filtered, and whether all previous
    # branches were.
    groups, is_negated = [[False, True]], False

    def list_matches() -> list[str]:
        if any(is_filtered for is_filtered, _ in groups) or (
            depth_marker == STAR and file_type == "f"
        ):
            return [UNKNOWN]
        return [f"{start}/{depth_marker}" for start in start_paths or ["."]]

    for word in remaining_words:
        if word == "-delete" and file_type != "d":
            yield ["rm", "--", *list_matches()]
        elif word in _EXEC_ACTIONS:
            command = list(takewhile(lambda word: word not in (";", "+"), remaining_words))
            for path in list_matches():
                yield [part.replace("{}", path) for part in command]
            # The executed command may act as a filter.
            groups[-1][0] |= command[:1] not in (["echo"], ["ls"], ["rm"])
        elif word == "(":
            groups.append([False, True])
        elif word == ")" and len(groups) > 1:
            is_group_filtered = all(groups.pop())
            groups[-1][0] |= is_group_filtered
        elif word in ("-o", "-or"):
            groups[-1] = [False, all(groups[-1])]
        elif word in ("-maxdepth", "-mindepth"):
            depth = next(remaining_words, "")
            depth_marker = STAR if word == "-maxdepth" and depth in ("0", "1") else depth_marker
        elif word == "-type":
            file_type = next(remaining_words, "")
            groups[-1][0] |= file_type not in ("f", "d") and not is_negated
        elif word in ("-name", "-iname", "-path", "-ipath"):
            pattern = next(remaining_words, "").translate(MARKERS_TO_GLOB)
            # Excluding one name still counts as emptying the directory; excluding an extension does
            # not.
            groups[-1][0] |= pattern.startswith("*.") if is_negated else pattern not in ("*", "./*")
        elif word[:1] == "-" and word not in (*_NON_FILTERING_PRIMARIES, "-not", "-delete"):
            groups[-1][0] = True
        is_negated = word in ("!", "-not")
    yield ["echo", *list_matches()]
