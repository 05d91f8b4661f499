"""The host git settings that are copied to the box. None runs a program or holds a credential."""

import re

from clide.lib.git import safety
from clide.lib.git.config_syntax import Setting

# Their values name files, which are copied.
FILE_KEYS = ("core.excludesfile", "core.attributesfile", "commit.template", "mailmap.file")

_DATA_KEY = re.compile(
    r"(user|author|committer)\.(name|email|useconfigonly)"
    r"|core\.(autocrlf|eol|safecrlf|checkroundtripencoding|filemode|symlinks|ignorecase|ignorestat"
    r"|precomposeunicode|protectntfs|protecthfs|whitespace|commentchar|commentstring|quotepath"
    r"|abbrev|trustctime|checkstat|sharedrepository|bigfilethreshold)"
    r"|(i18n|status|rerere|apply|am|stash|notes|rebase|revert)\.[\w-]+"
    r"|commit\.(cleanup|verbose|status|gpgsign)|tag\.(gpgsign|forcesignannotated|sort)"
    r"|init\.default(branch|objectformat)|clone\.defaultremotename|add\.ignore-?errors"
    r"|merge\.(ff|log|branchdesc|suppressdest|conflictstyle|renames|renamelimit|renormalize"
    r"|directoryrenames|autostash|default|defaulttoupstream)"
    r"|diff\.(algorithm|renames|renamelimit|indentheuristic|ignoresubmodules)"
    r"|diff\..+\.(xfuncname|binary)|format\.(signoff|from)|log\.mailmap|mailmap\.blob"
    r"|trailer\.(separators|(.+\.)?(key|where|ifexists|ifmissing))"
    r"|pull\.(rebase|ff|autostash)|push\.(default|autosetupremote|followtags|recursesubmodules)"
    r"|fetch\.(prune|prunetags|recursesubmodules)|submodule\.recurse|clean\.requireforce"
    r"|branch\.(autosetupmerge|autosetuprebase|.+\.rebase)|checkout\.(defaultremote|guess)"
    # With shorter defaults, `git gc` in the box would delete what the host's git retains.
    r"|gc\.(auto|autopacklimit|pruneexpire|rerere(un)?resolved|(.+\.)?reflogexpire(unreachable)?)"
    r"|maintenance\.auto|filter\..+\.required"
    r"|lfs\.(fetchinclude|fetchexclude|allowincompletepush|setlockablereadonly|prune\w+)"
)
# Keys that could name a program, with the values that do not.
_RESTRICTED_VALUES = {
    r"filter\.lfs\.(smudge|process)": r"git-lfs (smudge --skip -- %f|filter-process --skip)",
    r"merge\..+\.driver": "true",
    # A name, since a URL could hold a credential.
    r"remote\.pushdefault|branch\..+\.pushremote": r"\w[\w.-]*",
    r"remote\.[\w.-]+\.push": r"[^-].*",
    r"branch\..+\.mergeoptions": r"( *--(no-)?(ff|ff-only|squash|commit|log|signoff|edit))+",
}
_GITWATCH_CHECKED_KEY = re.compile(r"alias\..+|pull\.(twohead|octopus)")
_FILTER_KEY = re.compile(r"filter\.(?!lfs\.)(.+)\.(clean|smudge|process)")
_FILTER_NOTICE = "echo clide: the filter for %f runs only on the host >&2"


def to_portable_settings(setting: Setting) -> list[Setting]:
    """Return the box's equivalent of `setting`, or [] if it is not portable."""
    key, value = setting.key, setting.value or ""
    if _DATA_KEY.fullmatch(key):
        return [setting]
    if _GITWATCH_CHECKED_KEY.fullmatch(key) and safety.is_safe_setting(setting):
        return [setting]
    for key_pattern, value_pattern in _RESTRICTED_VALUES.items():
        if re.fullmatch(key_pattern, key) and re.fullmatch(value_pattern, value):
            return [setting]
    if match := _FILTER_KEY.fullmatch(key):
        return [
            # With no filter, git would commit the unfiltered file and print nothing.
            Setting(f"filter.{match[1]}.clean", f"{_FILTER_NOTICE}; false"),
            # A checkout deletes the old file before it runs this, so it must not fail.
            Setting(f"filter.{match[1]}.smudge", f"{_FILTER_NOTICE}; cat"),
        ]
    return []
