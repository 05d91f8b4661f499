"""What the host's export of the user's settings and the box's importer agree on.

The export directory holds a manifest, its digest, and file contents named by their digests:

    {"format": 1, "files": {TARGET: [DIGEST, IS_EXECUTABLE]}, "instructions": {TARGET: TEXT},
     "documents": {TARGET: [{"keys", "value", "is_item", "requires", "identity_key"}] or null}}

A target is relative to the agent's home. A null document could not be read, and stays as it is.
The launcher imports this module, so it has no imports.
"""

FORMAT_VERSION = 1
DIRECTORY_NAME = "import"
MANIFEST_NAME = "manifest.json"
VERSION_NAME = "version"
BOX_DIRECTORY = f"/mnt/host/{DIRECTORY_NAME}"
# Stands for the agent's home, which depends on a uid that the host does not know.
HOME_MARKER = "/@clide-home@"

# Relative to the agent's home. /etc/clide-bashrc.sh uses the first two as well.
STATE_DIRECTORY = ".local/state/clide/import"
SHELL_DIRECTORY = ".local/share/clide/shell"
NOTES_FILE = f"{STATE_DIRECTORY}/notes"
