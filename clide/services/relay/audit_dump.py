"""The in-box part of `clide relay audit`. It runs as the relay's user."""

import json
import sys
from pathlib import Path

from clide.lib.relay import audit
from clide.lib.relay.hosted_config import HostedConfig
from clide.runtime import paths
from clide.util.config_json import decode_config
from clide.util.errors import ClideError


def print_audit_records(count: int) -> None:
    try:
        config = decode_config(paths.RELAY_CONFIG.read_text(), HostedConfig)
        print(json.dumps(audit.list_records(Path(config.database), count)))
    except FileNotFoundError:
        sys.exit("it serves no relay yet; set CLIDE_RELAY_SERVE=true and run `clide up`")
    except ClideError as error:
        sys.exit(str(error))
