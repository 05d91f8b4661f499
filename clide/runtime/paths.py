"""The paths inside the containers. `entrypoint.provision.services` has each socket's permissions.

The guard hook, the launcher and `clide-enter` repeat a few as strings, since importing pathlib
would slow their start. A test compares the copies.
"""

from pathlib import Path

# In the image.
PYTHON = "/opt/clide/venv/bin/python"
LIBRARIES = Path("/opt/clide/lib")
REGISTRIES = Path("/etc/clide/registries.json")
EXTRA_CA = Path("/etc/clide/extra-ca.pem")
IMAGE_PATH = "/usr/local/bin:/usr/bin:/bin"
# Named bin, since mvnw derives JAVA_HOME from the path of javac.
SHIMS = Path("/opt/clide/shims/bin")
# Writes the shims for the tools in TOOL_VERSION_FILES, then runs its arguments.
PROJECT_TOOLS_SHIM = Path("/opt/clide/shims/with-project-tools")
# For each toolchain, a directory of links to the image's own commands.
IMAGE_TOOLCHAINS = Path("/opt/clide/shims/image")

# The agent's sudo, apt and chromium; the commands that install their package on first use.
PACKAGE_SHIMS = Path("/opt/clide/packages/bin")
ON_DEMAND_COMMANDS = Path("/opt/clide/packages/on-demand")
# Symlinks to usr and etc in PACKAGE_TREE_IN_HOME, with names of the same length.
PACKAGES = Path("/pkg")
PACKAGE_CONFIG = Path("/cfg")
PACKAGE_COMMANDS = PACKAGES / "commands"

# Relative to the agent's home.
PACKAGE_TREE_IN_HOME = ".local/share/clide/packages/tree"
TOOLCHAIN_STORE_IN_HOME = ".cache/clide/toolchains"
# Relative to any directory, in mise's order of precedence.
TOOL_VERSION_FILES = (
    ".mise.local.toml",
    "mise.local.toml",
    ".mise.toml",
    "mise.toml",
    ".mise/config.toml",
    "mise/config.toml",
    ".config/mise.toml",
    ".config/mise/config.toml",
    ".config/mise/conf.d/*.toml",
    ".tool-versions",
)

# Mounts.
WORKSPACE = Path("/workspace")
HOMES = Path("/home")
# Only root can enter it.
PRIVATE = Path("/etc/clide/private")
SETTINGS = PRIVATE / "settings"
SHARED_KEYS = PRIVATE / "shared" / "keys.env"
# In a pod, whose /etc/resolv.conf has had its search list removed. See entrypoint.pod.
CLUSTER_RESOLV_CONF = Path("/etc/clide/resolv.conf")
# Mounted only in the `checkpoints` container.
CHECKPOINT_STORE = Path("/var/lib/clide-checkpoints")

# The `state` volume.
STATE = Path("/var/lib/clide")
ACCESS = STATE / "access"
AUDIT = STATE / "audit"
# Outside AUDIT, since the agent may read it.
DENIAL_SUMMARY = STATE / "blocked" / "summary.json"
CERTIFICATE_AUTHORITY = STATE / "authority"
CHAT_STATE = STATE / "chat"
TASKS = CHAT_STATE / "tasks"
# The agent can read these two, but not write them.
INBOX = STATE / "inbox"
UPLOADS = STATE / "uploads"
GRANTS = STATE / "grants.json"
LAST_BOOT_ERROR = STATE / "last-refusal"
PORTAL_STATE = STATE / "portal"
RELAY_ACCESS = STATE / "relay-access"
RELAY_STATE = STATE / "relay"
REMOTES = STATE / "remotes.json"
# Exists in STATE while `clide restore` swaps the volumes.
RESTORE_MARKER_NAME = ".half-restored"

# The volume shared with Caddy.
PORTAL_SOCKET = Path("/var/lib/clide-portal/portal.sock")
ACME_CA = PORTAL_SOCKET.with_name("acme-ca.pem")
RELAY_ROUTE = PORTAL_SOCKET.with_name("relay-route")
RELAY_SOCKET = PORTAL_SOCKET.with_name("relay.sock")

# The `link` volume, shared with the `checkpoints` container.
SIDECAR_VOLUME = Path("/var/lib/clide-link")
SIDECAR_CONFIG = SIDECAR_VOLUME / "posting.json"
SIDECAR_PROCESSES = SIDECAR_VOLUME / "processes.json"
REDACTED_PATHS = SIDECAR_VOLUME / "inspector" / "redacted-paths.json"
RUNNING_LOCK = SIDECAR_VOLUME / "running.lock"
BEFORE_RUN_SOCKET = SIDECAR_VOLUME / "before-run.sock"
CHECKPOINTS_SOCKET = SIDECAR_VOLUME / "checkpoints.sock"
GITWATCH_SOCKET = SIDECAR_VOLUME / "gitwatch.sock"
PAUSE_SOCKET = SIDECAR_VOLUME / "pause.sock"
SECRETS_SOCKET = SIDECAR_VOLUME / "secrets.sock"

# Written at boot or at a reload.
RUN = Path("/run/clide")
AGENT = RUN / "agent"
AGENT_ACCOUNT = AGENT / "account.json"
AGENT_GIT_LAYOUT = AGENT / "git-layout.json"
AGENT_INSTRUCTIONS = AGENT / "instructions.md"
# A symlink to the agent's home, for programs that run with HOME changed or unset.
AGENT_HOME_LINK = AGENT / "home"
PACKAGE_VARIABLES = AGENT / "packages.sh"
# Changes with the names and architecture of the image's Debian packages.
IMAGE_PACKAGES_DIGEST = AGENT / "image-packages-digest"
APPLIED = RUN / "applied.json"
BOOT = RUN / "boot.json"
CHANGED_LOGIN = RUN / "changed-login.json"
CHAT_CONFIG = RUN / "chat.json"
GATEWAY_CONFIG = RUN / "gateway"
GUARD_RULES = RUN / "guard"
LAST_EDIT = RUN / "last-edit.json"
# Exists only if the firewall is on.
PACKET_FILTER = RUN / "kernel.json"
PENDING_RELOAD = RUN / "pending-reload.json"
POLICY = RUN / "policy.json"
PORTAL_CONFIG = RUN / "portal.json"
# Exists only in a box that serves a relay.
RELAY_CONFIG = RUN / "relay.json"
STATUS = RUN / "status.json"
SUPERVISOR_CONFIG = RUN / "supervisord.conf"
TUNNEL_CONFIG = RUN / "tunnel.json"
# Empty, so that it can be created on a full disk when PENDING_RELOAD cannot be written.
UNRECORDED_RELOAD = RUN / "unrecorded-reload"
USERS = RUN / "users"
# These exist only if CLIDE_MOUNTS has a writable directory. The second, with one path a line, is
# for clide-git and the preloaded library.
WRITABLE_MOUNTS = RUN / "writable-mounts.json"
WRITABLE_TARGETS = RUN / "writable-targets"

# Written by running services.
HEALTH = RUN / "health"
LAST_REPORTED_HEALTH = RUN / "health-told"
LEASES = RUN / "leases.json"
PORTAL_SCRATCH = RUN / "portal"
PROCESSES = RUN / "processes.json"
SERVICES = RUN / "services.json"
TRAFFIC = RUN / "traffic.json"

# Sockets.
ACCESS_DECISION_SOCKET = RUN / "answering.sock"
ACCESS_REQUEST_SOCKET = RUN / "asking.sock"
CONTROL_SOCKET = RUN / "control.sock"
GATEWAY_MASTER_SOCKET = RUN / "gateway-master" / "socket"
HALT_SOCKET = RUN / "halt.sock"
# Grows by a byte at each halt, so its mtime is that of the last one.
HALT_RECORD = RUN / "halts"
# From the gateway's TLS passthrough listener to its TLS termination listener.
TLS_TERMINATION_SOCKET = RUN / "inspect.sock"
INSPECTOR_SOCKET = RUN / "inspector.sock"
# The gateway's listener for requests that the inspector has allowed.
INSPECTED_SOCKET = RUN / "inspected.sock"
LEASE_SOCKET = RUN / "keeper.sock"
POSTS_SOCKET = RUN / "posts.sock"
RELAY_VIEW_SOCKET = RUN / "relay-view.sock"
RELAY_WATCH_SOCKET = RUN / "relay-watch.sock"
SUPERVISOR_SOCKET = RUN / "supervisor.sock"
TASKS_SOCKET = RUN / "tasks.sock"
TERMINAL_SOCKET = RUN / "terminal" / "ttyd.sock"
TUNNEL_SOCKET = RUN / "tunnel.sock"
TURNS_SOCKET = RUN / "turns.sock"


def get_probe_socket(service: str) -> Path:
    return RUN / f"{service}-probe.sock"


def get_inactive_marker(service: str) -> Path:
    """The supervisor keeps this file for as long as an on-demand service has no process."""
    return RUN / f"{service}.inactive"


def has_sidecar() -> bool:
    """True under Compose, and false under plain `docker run`."""
    return SIDECAR_VOLUME.is_mount()
