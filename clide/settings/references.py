"""Rejects values that refer to a variable, a command or a secret store. Nothing expands them."""

import re
from collections.abc import Collection, Mapping

from clide.util.errors import InvalidSettingsError

_BRACED_VARIABLE = r"\$\{[A-Za-z_][^{}]*\}"
_WHOLE_VALUE_REFERENCE = re.compile(
    "|".join(
        (
            _BRACED_VARIABLE,
            r"\$[A-Z_][A-Z0-9_]*",
            r"\$\(.+\)|`.+`",  # Command substitution.
            r"%[A-Z_][A-Z0-9_]*%|\$[Ee]nv:\w+",  # cmd.exe and PowerShell.
            r"\$?\{\{.+\}\}",  # Templates.
            r"op://.+|ENC\[AES256_GCM,.+\]",  # 1Password and sops.
        )
    )
)
# Compose expands these itself, or they are free text.
_EXEMPT_SETTINGS = (
    "CLIDE_AGENTS",
    "CLIDE_APT_PACKAGES",
    "CLIDE_BASE_IMAGE",
    "CLIDE_CHAT_TRIGGERS",
    "CLIDE_CPUS",
    "CLIDE_MEMORY",
    "PROJECT_DIR",
)
# A generated password can contain `${...}` by chance.
_PASSWORD_SETTINGS = ("TTYD_PASS", "CLIDE_PROXY_PASS")


def contains_reference(value: str) -> bool:
    return bool(_WHOLE_VALUE_REFERENCE.fullmatch(value) or re.search(_BRACED_VARIABLE, value))


def describe_reference(name: str) -> str:
    """The message omits the value, which may be a secret."""
    return (
        f"{name} contains an unexpanded reference, such as ${{NAME}}, $(command) or op://path."
        " clide reads .env literally, so write the value itself"
    )


def reject_references(values: Mapping[str, str], names: Collection[str]) -> None:
    for name, value in values.items():
        if name not in names or name in _EXEMPT_SETTINGS:
            continue
        is_password = name in _PASSWORD_SETTINGS
        if _WHOLE_VALUE_REFERENCE.fullmatch(value) if is_password else contains_reference(value):
            raise InvalidSettingsError(f"{describe_reference(name)}.")
