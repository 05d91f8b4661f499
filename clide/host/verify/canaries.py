"""The operator's settings, with a canary in place of each secret."""

import secrets
from collections.abc import Mapping

from clide.settings import proxy
from clide.settings.envfile import SECRET_NAME
from clide.settings.model import Settings


class Canaries:
    """Each canary contains `marker`, a random string that appears nowhere else."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.marker = f"canary{secrets.token_hex(8)}"
        self._values, self._settings = values, Settings.from_values(values)
        names = [name for name in ("TTYD_PASS", *self._settings.real_keys) if values.get(name)]
        self.by_name = {name: f"{self.marker}-{name}" for name in names}

    def build_settings(self) -> dict[str, str]:
        """Return only clide's settings. A variable in CLIDE_PASS_ENV gets a dummy value."""
        # The lab has no proxy, so its credentials are omitted too. It gets no host directory.
        omitted_names = {*proxy.NAMES, "CLIDE_MOUNTS"}
        names = (name for name in Settings.list_names() if name not in omitted_names)
        retained = {name: self._values[name] for name in names if self._values.get(name)}
        return dict.fromkeys(self._settings.clide_pass_env, "redacted") | retained | self.by_name

    def replace_variable(self, name: str, value: str) -> str:
        """Return `value` without its secrets. Compose prints it with each $ doubled."""
        if name in self.by_name:
            return self.by_name[name]
        for secret, canary in self.by_name.items():
            value = value.replace(self._values[secret].replace("$", "$$"), canary)
        is_other_secret = value and self.marker not in value and SECRET_NAME.fullmatch(name)
        return "redacted" if is_other_secret else value
