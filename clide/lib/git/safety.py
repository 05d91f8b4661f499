"""Classifies the content of git's files. Whatever is not listed as safe may execute a program."""

import hashlib
import os
import re

from clide.lib.git.config_syntax import UNPARSED_KEY, Setting

# From githooks(5).
HOOK_NAMES = """
    applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update
    proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc
    post-rewrite sendemail-validate fsmonitor-watchman p4-changelist p4-prepare-changelist
    p4-post-changelist p4-pre-submit post-index-change
""".split()  # noqa: SIM905

# Git for Windows also tries .exe, and hook managers chain to the other suffixes.
_HOOK_FILE_NAME = re.compile(
    rf"({'|'.join(HOOK_NAMES)})(\.(exe|legacy|local|old|d))?", re.IGNORECASE
)


def is_hook(name: str) -> bool:
    return bool(_HOOK_FILE_NAME.fullmatch(name))


# Git passes some values and names to its own subcommands, which could parse them as options.
_ANY = r"(?!--)[^\0]*"
_SUBSECTION = r"\.(?!-)[^\0]*\."
_IDENTIFIER = r"(?!-)[\w.-]*"
_BOOLEAN = r"(?i:true|false|yes|no|on|off|0|1|)"
# Any other scheme, and `name::address`, execute git-remote-NAME. ssh may pass the hostname to a
# shell.
_URL = (
    r"(?:https?|file)://[^\0\n]*|(?:ssh|git|git\+ssh)://(?!-)[\w.@:\[\]+-]+(?:/[^\0\n]*)?"
    r"|(?!-)[\w.@+-]+:(?!:|//)[^\0\n]*|(?!-)[^:/\0\n]*(?:/[^\0\n]*)?"
)
# Any other name executes git-merge-NAME.
_STRATEGY = r"ort|recursive|resolve|octopus|ours|subtree"
_ALIAS = (
    r"(?:add|branch|checkout|cherry-pick|commit|diff|log|merge|pull|push|restore|show|status|switch)"
    r"(?: +(?:-[abvp1-9]|-sb|HEAD|--(?:all|amend|cached|decorate|graph|no-edit|oneline|short|stat"
    r"|staged)))*"
)

# Maps key patterns, in which * is a subsection, to the patterns of their safe values.
_SAFE_SETTINGS = {
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf|eol|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone|longpaths|abbrev"
    r"|untrackedcache|preloadindex|compression|commitgraph|multipackindex|whitespace|commentchar"
    r"|sharedrepository|splitindex|trustctime|checkstat|fscache|bigfilethreshold)": _ANY,
    r"core\.fsmonitor|(commit|tag)\.gpgsign|pager\.[\w-]+": _BOOLEAN,
    r"gpg\.format": "openpgp|ssh|x509",
    r"core\.hookspath": "/dev/null",
    r"core\.(pager|editor)|sequence\.editor": "cat|true|:|less|vim?|nano|",
    r"extensions\.(objectformat|worktreeconfig|partialclone|refstorage|relativeworktrees"
    r"|preciousobjects)": _IDENTIFIER,
    r"(user|author|committer)\.(name|email|useconfigonly)|user\.signingkey": _ANY,
    r"remote\.*\.(url|pushurl)|branch\.*\.(remote|pushremote)|remote\.pushdefault"
    r"|submodule\.*\.url": _URL,
    r"remote\.*\.(fetch|push|tagopt|mirror|prune|prunetags|promisor|partialclonefilter"
    r"|skipdefaultupdate|followremotehead|gh-resolved|glab-resolved(-base|-head)?)": _ANY,
    r"branch\.*\.(merge|rebase|description|gh-merge-base|vscode-merge-base|github-pr-[\w-]+)"
    r"|branch\.(autosetupmerge|autosetuprebase|sort)": _ANY,
    r"submodule\.*\.(active|branch|ignore|shallow|fetchrecursesubmodules)"
    r"|submodule\.(active|recurse|fetchjobs)": _ANY,
    r"submodule\.*\.update": "checkout|rebase|merge|none",
    r"(advice|color|column|feature|i18n|index|pack|rerere|status)\.[\w.-]+": _ANY,
    r"init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote|followtags)"
    r"|fetch\.(prune|prunetags|parallel|recursesubmodules|writecommitgraph)"
    r"|merge\.(ff|conflictstyle|log|renames|renamelimit|autostash)"
    r"|rebase\.(autostash|autosquash|updaterefs)|commit\.(verbose|cleanup)|tag\.sort"
    r"|diff\.(algorithm|renames|renamelimit|colormoved|context|mnemonicprefix|noprefix|submodule)"
    r"|log\.(date|decorate|follow|abbrevcommit)|blame\.ignorerevsfile|apply\.whitespace"
    r"|gc\.(auto|autodetach|autopacklimit)|maintenance\.(auto|strategy)|checkout\.defaultremote"
    r"|http\.(postbuffer|version|lowspeedlimit|lowspeedtime)|protocol\.version"
    r"|receive\.(denycurrentbranch|denynonfastforwards|denydeletes)|worktree\.userelativepaths"
    r"|uploadpack\.(allowfilter|allowanysha1inwant)|gui\.(geometry|wmstate)": _ANY,
    r"lfs\.repositoryformatversion|lfs\.*\.(access|locksverify)|filter\.lfs\.required": _IDENTIFIER,
    r"filter\.lfs\.(clean|smudge|process)": "git-lfs (clean -- %f|smudge -- %f|filter-process)",
    r"alias\.[\w-]+": _ALIAS,
    # An interrupted cherry-pick stores these in sequencer/opts.
    r"options\.(no-commit|edit|signoff|record-origin|allow-[\w-]+|(keep|drop)-redundant-commits"
    r"|mainline|gpg-sign|strategy-option|default-msg-cleanup)": _ANY,
    r"pull\.(twohead|octopus)|options\.strategy": _STRATEGY,
}
_SAFE_SETTING_PATTERNS = [
    (re.compile(keys.replace(r"\.*\.", _SUBSECTION), re.ASCII), re.compile(values))
    for keys, values in _SAFE_SETTINGS.items()
]
_EXEC_LINE = re.compile(r"^[ \t\r]*(?:exec|x)(?![^ \t\r\n]).*", re.MULTILINE)
_BREAK_MARKER = re.compile(r"label set-aside-by-clide-[0-9a-f]+\nbreak")
# A section header or quoted value that is truncated by the end of the file. Git rejects the file,
# and its writer may not have finished.
_TRUNCATED_SYNTAX = re.compile(r'\[[^\]\n]{0,1000}|[A-Za-z0-9-]+ = "[^"\\\n]*')


def is_safe_setting(setting: Setting) -> bool:
    if setting.key == UNPARSED_KEY:
        return bool(_TRUNCATED_SYNTAX.fullmatch(setting.value or ""))
    return any(
        keys.fullmatch(setting.key) and values.fullmatch(setting.value or "")
        for keys, values in _SAFE_SETTING_PATTERNS
    )


def is_builtin_strategy(text: str) -> bool:
    return bool(re.fullmatch(_STRATEGY, text.rstrip("\n")))


def is_safe_remote(text: str) -> bool:
    """Check a file in remotes/ or branches/, which older git versions read as a remote."""
    lines = (re.sub(r"^(URL|Push|Pull):", "", line).strip() for line in text.split("\n"))
    return all(re.fullmatch(_URL, line) for line in lines)


def find_exec_lines(todo: str) -> list[str]:
    return _EXEC_LINE.findall(todo)


def disable_exec_lines(todo: str, commands: set[str]) -> str:
    """Replace `commands` by breaks, so that the rebase does not continue as if they had run."""
    return _EXEC_LINE.sub(
        lambda line: _make_break_marker(line[0]) if line[0] in commands else line[0],
        todo,
    )


def restore_exec_lines(todo: str, commands: list[str]) -> str:
    commands_by_marker = {_make_break_marker(line): line for line in commands}
    return _BREAK_MARKER.sub(lambda marker: commands_by_marker.get(marker[0], marker[0]), todo)


def _make_break_marker(line: str) -> str:
    """The marker is a label, because the comment character is configurable."""
    return f"label set-aside-by-clide-{hashlib.sha256(os.fsencode(line)).hexdigest()[:12]}\nbreak"
