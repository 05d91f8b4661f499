"""python -m clide.services.portal CONFIG_FILE"""

import sys
from pathlib import Path

from clide.util.garbage_collection import pause_collection
from clide.util.unused_imports import skip_imports

# The first prompt waits for these imports.
with pause_collection():
    # Only uvicorn's command line and a development version of websockets use these two.
    with skip_imports("uvicorn.main", "importlib.metadata"):
        import uvicorn  # noqa: F401
        import websockets  # noqa: F401

    from clide.lib.portal_config import PortalConfig
    from clide.services.portal.server import run_server
    from clide.util.config_json import decode_config

if __name__ == "__main__":
    config = decode_config(Path(sys.argv[1]).read_text(), PortalConfig)
    run_server(config, page_directory=Path(__file__).with_name("static"))
