"""Every setting, with its default and description. scripts/docs generates the reference from it."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, SecretStr, ValidationError

from clide.catalog import agents, chat_platforms
from clide.catalog.agents import MODES
from clide.catalog.providers import get_provider_key_names, load_providers
from clide.ipc.checkpoint_options import CheckpointOptions
from clide.lib.chat.config import ChatConfig
from clide.policy import joined_relay
from clide.policy.accounts import (
    Account,
    BrokeredKey,
    build_brokered_accounts,
    build_provider_accounts,
    build_registry_accounts,
)
from clide.policy.allowlist import Policy
from clide.policy.builder import build_policy
from clide.policy.presets import Registries
from clide.policy.private_registries import PrivateRegistry
from clide.policy.proxy import Proxy
from clide.policy.syntax import EntryList, parse_entry_list
from clide.settings import (
    chat,
    fields,
    guard,
    imports,
    keys,
    mounts,
    proxy,
    references,
    relay_url,
    spelling,
)
from clide.settings.service_configs import build_chat_config
from clide.util.errors import InvalidSettingsError, quote_text

# The search for plugins reads every installed package's metadata, and one would see every secret.
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"

OWN_PREFIXES = ("CLIDE_", "TTYD_", "CADDY_")
_DERIVED_FIELDS = ("passed_variables", "real_keys", "spelling_notes")
_GIT_IDENTITY_PREFIXES = ("GIT_AUTHOR_", "GIT_COMMITTER_")
_CHECKPOINT_DEFAULTS = CheckpointOptions()
_CHAT_DEFAULTS = ChatConfig()

# Marks a field whose edit applies to a running box. Any other needs a restart.
RELOADABLE = "reloadable"

Boolean = Annotated[bool, PlainValidator(fields.parse_boolean)]
_parse_mode = fields.make_choice_parser(*MODES)
_parse_user = fields.make_pattern_parser(
    r"[^:\x00-\x1f\x7f]{1,64}", "Write up to 64 characters with no colon."
)
_parse_issuer = fields.make_pattern_parser(
    r"internal|[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+",
    "Write internal, or your email address for a public certificate.",
)
_parse_acme_directory = fields.make_pattern_parser(
    r"https://[A-Za-z0-9.-]+(:[0-9]{1,5})?(/[A-Za-z0-9._~/-]*)?",
    "Write a URL such as https://ca.example.com/acme/directory.",
)
_parse_network_name = fields.make_pattern_parser(
    r"[A-Za-z0-9][A-Za-z0-9_.-]*", "Copy names from `docker network ls`."
)
_parse_variable_name = fields.make_pattern_parser(
    r"[A-Za-z_][A-Za-z0-9_]*", "List names alone, as in TZ,DATABASE_URL."
)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    ttyd_user: Annotated[str, PlainValidator(_parse_user), RELOADABLE] = ""
    """The login's name. Required."""
    ttyd_pass: Annotated[SecretStr, RELOADABLE] = SecretStr("")
    """Its password. Required, with 12 characters or more, and not a sample."""
    ttyd_no_auth: Boolean = False
    """No login at all. An error together with credentials."""
    ttyd_port: Annotated[
        fields.PublishedAddress | None, PlainValidator(fields.parse_published_address)
    ] = None
    """Where Caddy is published. A bare port means every interface, and needs HTTPS."""
    ttyd_base_path: Annotated[str, PlainValidator(fields.parse_base_path)] = ""
    """Serve under a sub-path."""
    caddy_hostname: Annotated[str, PlainValidator(fields.parse_site_name)] = ""
    """Serve HTTPS for this name or IPv4 address."""
    caddy_tls: Annotated[str, PlainValidator(_parse_issuer)] = ""
    """`internal`, or an email address for a public certificate."""
    caddy_acme_directory: Annotated[str, PlainValidator(_parse_acme_directory)] = ""
    """The `https://` directory of another ACME authority, which is then the only one asked."""
    caddy_acme_ca: str = ""
    """A PEM file beside `.env`, trusted for that directory alone."""
    project_dir: str = ""
    """The directory mounted at `/workspace`. Unset, it is an empty `./workspace`."""
    clide_mounts: Annotated[
        tuple[mounts.MountEntry, ...], PlainValidator(mounts.parse_entries)
    ] = ()
    """[More host directories](mounts.md), read-only unless marked `:rw`. Needs `clide up`."""

    clide_allowed_hosts: Annotated[EntryList, PlainValidator(parse_entry_list), RELOADABLE] = (
        EntryList()
    )
    """What the agent may reach: [the allowlist](allowlist.md)."""
    clide_firewall: Boolean = True
    """`0` disables the firewall, and the prompt says so. No key is brokered then."""
    clide_trusted_hosts: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(fields.parse_host))
    ] = ()
    """Other names under which the page is opened. `localhost` and addresses always work."""
    clide_trusted_proxies: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(fields.parse_proxy_network))
    ] = ()
    """Addresses and ranges whose `X-Forwarded-For` and `X-Forwarded-Proto` are trusted."""
    clide_trusted_origins: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(fields.parse_origin))
    ] = ()
    """Other sites, such as `https://tools.example.com`, that may use a visitor's session."""
    clide_session_lifetime: Annotated[int, PlainValidator(fields.parse_duration)] = 12 * 60 * 60
    """How long a login lasts, from `1s` to `365d`."""
    clide_networks: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(_parse_network_name))
    ] = ()
    """Docker networks to join. More than one needs `clide up`."""
    clide_pass_env: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(_parse_variable_name)), RELOADABLE
    ] = ()
    """Names from `.env` that the agent is given, besides `GIT_AUTHOR_*` and `GIT_COMMITTER_*`."""
    clide_import: Annotated[
        imports.ImportSelection, PlainValidator(imports.parse_selection), RELOADABLE
    ] = imports.ImportSelection()
    """Dotfiles to [import](import.md) besides your agents' settings, `!PATH` to skip, or `none`."""
    clide_extra_ca: str = ""
    """A PEM file beside `.env`, trusted in the build and by the agent. Unset, `clide up` takes
    the CAs that were added to a Linux host.
    """
    clide_proxy: Annotated[proxy.Url | None, PlainValidator(proxy.parse_url)] = None
    """A [corporate proxy](proxy.md), as in `http://proxy.example:3128`."""
    clide_proxy_user: str = ""
    """The user of its Basic login."""
    clide_proxy_pass: SecretStr = SecretStr("")
    """The password of that login."""
    clide_no_proxy: Annotated[tuple[str, ...], PlainValidator(proxy.parse_no_proxy)] = ()
    """Listed names that are reached without the proxy, each with the names below it."""

    clide_mode: Annotated[str, PlainValidator(_parse_mode), RELOADABLE] = "bypassPermissions"
    """How much the [agents](agents.md) ask first, in a terminal and in [tasks](tasks.md)."""
    clide_task_mode: Annotated[str, PlainValidator(_parse_mode), RELOADABLE] = ""
    """Another default [mode for tasks](tasks.md#modes)."""
    clide_inspect: Annotated[
        str, PlainValidator(fields.make_choice_parser("auto", "all")), RELOADABLE
    ] = "all"
    """`auto` terminates TLS only for providers and hosts with [request rules](allowlist.md)."""
    clide_own_login: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(keys.parse_provider)), RELOADABLE
    ] = ()
    """Tools that log in from inside the box. See [keys](keys.md)."""
    clide_github_repos: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(keys.parse_repository)), RELOADABLE
    ] = ()
    """The [writable repositories](forges.md) on GitHub, in place of the git remotes."""
    clide_brokered_keys: Annotated[
        tuple[BrokeredKey, ...],
        PlainValidator(fields.make_list_parser(keys.parse_brokered_key)),
        RELOADABLE,
    ] = ()
    """More keys to broker, as `NAME@host`. See [keys](keys.md)."""
    clide_private_registries: Annotated[
        tuple[PrivateRegistry, ...],
        PlainValidator(fields.make_list_parser(keys.parse_private_registry)),
        RELOADABLE,
    ] = ()
    """[Package registries](registries.md#private-registries) and their tokens, as `NAME@URL`."""
    gitlab_host: Annotated[str, PlainValidator(keys.parse_https_host), RELOADABLE] = ""
    """Your own GitLab, in place of gitlab.com."""
    clide_relay: Annotated[
        joined_relay.Relay | None, PlainValidator(relay_url.parse_url), RELOADABLE
    ] = None
    """The URL of a [relay to join](relay.md#joining-from-a-box)."""
    clide_relay_ca: str = ""
    """A PEM file beside `.env`, trusted for that relay alone."""

    clide_allow_credential_files: Annotated[Boolean, RELOADABLE] = False
    """Whether [the guard](guard.md#settings) lets the agents' tools open credential files."""
    clide_confine_files: Annotated[Boolean, RELOADABLE] = False
    """Whether the guard keeps the file tools to the project."""
    clide_tools: Annotated[guard.Limit, PlainValidator(guard.parse_tools), RELOADABLE] = None
    """The tools that the agents may use: `all`, `none` or a list."""
    clide_trust_mcp_env: Annotated[Boolean, RELOADABLE] = False
    """Whether a project's MCP servers keep variables such as `NODE_OPTIONS`."""
    clide_mcp_servers: Annotated[guard.Limit, PlainValidator(guard.parse_servers), RELOADABLE] = (
        None
    )
    """The MCP servers that they may start: `all`, `none` or a list."""
    clide_plugins: Annotated[guard.Limit, PlainValidator(guard.parse_plugins), RELOADABLE] = None
    """The sources of plugins: `all`, `none` or a list."""

    clide_unredacted_files: Annotated[
        guard.Limit, PlainValidator(guard.parse_file_patterns), RELOADABLE
    ] = ()
    """Files whose [secrets](secrets.md) may reach the model: `none`, `all`, or names and paths."""

    clide_checkpoints: Annotated[Boolean, RELOADABLE] = _CHECKPOINT_DEFAULTS.enabled
    """`false` takes no [checkpoints](checkpoints.md) except those that undo takes."""
    clide_checkpoint_size: Annotated[
        int, PlainValidator(fields.make_size_parser(10**7)), RELOADABLE
    ] = _CHECKPOINT_DEFAULTS.size
    """The maximum disk space of this project's checkpoints; at least `10MB`."""
    clide_checkpoint_interval: Annotated[int, PlainValidator(fields.parse_duration), RELOADABLE] = (
        _CHECKPOINT_DEFAULTS.interval
    )
    """How often one is taken while files change."""
    clide_checkpoint_largest_file: Annotated[
        int, PlainValidator(fields.make_size_parser(10**6)), RELOADABLE
    ] = _CHECKPOINT_DEFAULTS.largest_file
    """A new, untracked file over this is skipped."""
    clide_checkpoint_skip: Annotated[
        tuple[str, ...],
        PlainValidator(fields.make_list_parser(fields.parse_skip_pattern)),
        RELOADABLE,
    ] = ()
    """More to skip: names such as `*.iso`, and paths such as `data/raw`. Write a space as `?`."""

    bot_owner_ids: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(chat.parse_owner_id)), RELOADABLE
    ] = ()
    """User ids of the [chat](chat.md) bot's owners, of any platform."""
    clide_chat_agent: Annotated[
        str, PlainValidator(fields.make_choice_parser(*agents.list_agent_names())), RELOADABLE
    ] = _CHAT_DEFAULTS.agent
    """The agent with which a conversation or a task starts."""
    clide_chat_mode: Annotated[str, PlainValidator(_parse_mode), RELOADABLE] = _CHAT_DEFAULTS.mode
    """The mode in which a conversation starts. If set, it is also the default for tasks."""
    clide_chat_modes: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(_parse_mode)), RELOADABLE
    ] = _CHAT_DEFAULTS.modes
    """The modes that a conversation or a task may choose."""
    clide_chat_shell: Annotated[Boolean, RELOADABLE] = _CHAT_DEFAULTS.shell
    """Whether owners may run `!COMMAND`."""
    clide_chat_channel: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(chat.parse_channel_id)), RELOADABLE
    ] = ()
    """Channel ids. On a platform with one here, the bot reads only those and their threads."""
    clide_chat_webhooks: Annotated[
        tuple[str, ...], PlainValidator(fields.make_list_parser(chat.parse_webhook_id)), RELOADABLE
    ] = ()
    """The ids of webhooks that may fire a trigger."""
    clide_chat_triggers: Annotated[
        dict[str, str], PlainValidator(chat.parse_triggers), RELOADABLE
    ] = {}
    """The prompts that they may fire, one `NAME=PROMPT` a line."""
    clide_chat_keep: Annotated[int, PlainValidator(fields.parse_duration), RELOADABLE] = (
        _CHAT_DEFAULTS.keep_seconds
    )
    """How long an idle conversation, a task's result and their files are kept."""

    clide_relay_serve: Boolean = False
    """[Serve a message relay](relay.md#hosting-in-a-box) beside the terminal."""

    clide_userns: Annotated[str, PlainValidator(fields.make_choice_parser("keep-id"))] = ""
    """`keep-id` for [rootless Podman](engines.md#podman). `clide up` sets it there."""
    clide_dependencies: Annotated[
        str, PlainValidator(fields.make_choice_parser("shared", "separate"))
    ] = ""
    """Unset, the box has [its own virtual environments and `node_modules`](dependencies.md).
    `separate` also forces volumes for the two at the top level. `shared` uses the host's.
    """

    # Compose and the image build read and check these.
    clide_memory: str = ""
    """The box's memory."""
    clide_cpus: str = ""
    """Its cores. On a machine with one, write `1`."""
    clide_agents: str = ""
    """Which [agents](agents.md) the image has, such as `claude,codex`, or `none`. Empty is all."""
    clide_apt_packages: str = ""
    """Debian packages to build into the image. `clide install` needs no restart."""
    clide_base_image: str = ""
    """Any Debian 13 image, in place of `debian:trixie-slim`. The box follows its npm and pip
    mirrors.
    """

    # The agent's environment: the git identity and the names in CLIDE_PASS_ENV.
    passed_variables: dict[str, str] = {}
    real_keys: dict[str, SecretStr] = {}
    spelling_notes: list[str] = []

    @classmethod
    def list_names(cls) -> list[str]:
        return [name.upper() for name in cls.model_fields if name not in _DERIVED_FIELDS]

    @classmethod
    def list_restart_names(cls) -> list[str]:
        """Return the names of the settings that apply only at the next start."""
        return [
            name
            for name in cls.list_names()
            if RELOADABLE not in cls.model_fields[name.lower()].metadata
        ]

    @classmethod
    def from_values(cls, values: Mapping[str, str]) -> Self:
        """Validate `values`. An empty value counts as unset."""
        setting_names = cls.list_names()
        for name in values:
            _require_known_name(name, setting_names)
        references.reject_references(values, {*setting_names, *spelling.GIT_IDENTITY_NAMES})
        try:
            settings = cls(
                **{name.lower(): values[name] for name in setting_names if values.get(name)}
            )
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidSettingsError(
                f"{str(first['loc'][0]).upper()} {first['ctx']['error']}"
            ) from None
        spelling.reject_misspelled_names(
            values, setting_names, settings.key_names, settings.clide_pass_env
        )
        real_keys = keys.read_keys(values, settings.key_names, settings.clide_pass_env)
        secrets = {name: values.get(name, "") for name in ("TTYD_PASS", *settings.key_names)}
        secrets[proxy.PASSWORD_VARIABLE] = settings.proxy_login.password
        if settings.clide_proxy and settings.clide_proxy.login.password:
            # The password as it was written, which may be percent-encoded.
            secrets["CLIDE_PROXY"] = values["CLIDE_PROXY"].rpartition("@")[0].rpartition(":")[2]
        derived = {
            "spelling_notes": spelling.describe_misspelled_names(
                values, setting_names, settings.key_names, settings.clide_pass_env
            ),
            "passed_variables": _select_passed_variables(values, settings.clide_pass_env, secrets),
            "real_keys": {name: SecretStr(value) for name, value in real_keys.items()},
        }
        settings = settings.model_copy(update=derived)
        relay_url.require_token(settings.clide_relay, real_keys)
        keys.require_one_account_per_host(settings.list_accounts())
        keys.require_one_token_per_registry(settings.list_accounts())
        chat.require_tokens_not_brokered([key.name for key in settings.clide_brokered_keys])
        chat.require_tokens_not_brokered(
            [item.key_name for item in settings.clide_private_registries],
            "CLIDE_PRIVATE_REGISTRIES",
        )
        chat.validate_config(build_chat_config(settings))
        return settings

    @property
    def key_names(self) -> set[str]:
        brokered = {key.name for key in self.clide_brokered_keys}
        brokered |= {registry.key_name for registry in self.clide_private_registries}
        return (
            get_provider_key_names()
            | chat_platforms.TOKEN_NAMES
            | {joined_relay.TOKEN_VARIABLE}
            | brokered
        )

    @property
    def relay(self) -> joined_relay.Relay | None:
        """None with the firewall off, since only the gateway holds the token."""
        return self.clide_relay if self.clide_firewall else None

    @property
    def upstream_proxy(self) -> Proxy | None:
        """None with the firewall off, since only the gateway uses the proxy."""
        url = self.clide_proxy if self.clide_firewall else None
        return Proxy(url.host, url.port, self.clide_no_proxy) if url else None

    @property
    def proxy_login(self) -> proxy.Login:
        password = self.clide_proxy_pass.get_secret_value()
        return proxy.resolve_login(self.clide_proxy, self.clide_proxy_user, password)

    @property
    def own_hosts(self) -> tuple[str, ...]:
        """The names under which the box is served, beside localhost and addresses."""
        return tuple(filter(None, (self.caddy_hostname, *self.clide_trusted_hosts)))

    def list_accounts(self) -> list[Account]:
        # With the firewall off, no gateway replaces a placeholder.
        own_logins = self.clide_own_login if self.clide_firewall else load_providers()
        brokered = self.clide_brokered_keys if self.clide_firewall else ()
        registries = self.clide_private_registries if self.clide_firewall else ()
        return [
            *build_provider_accounts(self.real_keys, own_logins, self.gitlab_host or "gitlab.com"),
            *build_brokered_accounts(brokered, self.real_keys),
            *build_registry_accounts(registries, self.real_keys),
            *([joined_relay.ACCOUNT] if self.relay else []),
        ]

    def build_policy(self, registries: Registries) -> Policy:
        return build_policy(
            self.clide_allowed_hosts,
            self.list_accounts(),
            registries,
            github_repositories=self.clide_github_repos,
            inspect_all=self.clide_inspect == "all",
            chat_hosts=[
                h
                for name in build_chat_config(self).tokens
                for h in chat_platforms.PLATFORMS[name].hosts
            ],
            relay=self.relay,
            proxy=self.upstream_proxy,
        )


def _require_known_name(name: str, setting_names: list[str]) -> None:
    if name in setting_names:
        return
    has_own_prefix = name.upper().startswith(OWN_PREFIXES)
    similar_names = get_close_matches(
        name.upper(), setting_names, n=1, cutoff=0.6 if has_own_prefix else 0.9
    )
    if similar_names:
        raise InvalidSettingsError(
            f"{quote_text(name)} is not a setting. Did you mean {similar_names[0]}?"
        )
    if has_own_prefix:
        raise InvalidSettingsError(
            f"{quote_text(name)} is not a setting. Remove it; .env.example lists them all."
        )


def _select_passed_variables(
    values: Mapping[str, str], passed_names: tuple[str, ...], secrets: Mapping[str, str]
) -> dict[str, str]:
    for name in passed_names:
        for secret, value in secrets.items():
            if name == secret or (value and value in values.get(name, "")):
                raise InvalidSettingsError(
                    f"CLIDE_PASS_ENV would expose {secret} to the agent. Remove {name} from it."
                )
        if name not in values:
            raise InvalidSettingsError(
                f"CLIDE_PASS_ENV names {name}, which is not set. Add {name}= to .env."
            )
    return {
        name: value
        for name, value in values.items()
        if name in passed_names or (value and name.startswith(_GIT_IDENTITY_PREFIXES))
    }
