"""Points the agent's compilers and loader at what `clide install` unpacks. See docs/packages.md."""

import hashlib
import re
import sysconfig
from pathlib import Path

from clide.runtime import paths
from entrypoint.common import files

_ARCHITECTURE = sysconfig.get_config_var("MULTIARCH")
_LIBRARY_DIRECTORIES = (f"lib/{_ARCHITECTURE}", "lib")
_INCLUDE_DIRECTORIES = (f"include/{_ARCHITECTURE}", "include")
# Set from the start, so that an install takes effect in processes that are already running.
_SEARCH_PATHS = {
    "LD_LIBRARY_PATH": _LIBRARY_DIRECTORIES,
    "LIBRARY_PATH": _LIBRARY_DIRECTORIES,
    "C_INCLUDE_PATH": _INCLUDE_DIRECTORIES,
    "CPLUS_INCLUDE_PATH": _INCLUDE_DIRECTORIES,
    "PKG_CONFIG_PATH": (f"lib/{_ARCHITECTURE}/pkgconfig", "lib/pkgconfig", "share/pkgconfig"),
    "CMAKE_PREFIX_PATH": ("",),
    "PERL5LIB": ("share/perl5", "lib/perl5"),
}
# Debian's clients and server default to this socket directory.
_POSTGRESQL_SOCKETS = Path("/run/postgresql")
_DPKG_STATUS = Path("/var/lib/dpkg/status")


def configure_packages(dependency_mode: str) -> dict[str, str]:
    """Write the script that restores the search paths, and return the agent's variables."""
    variables = {
        name: ":".join(str(paths.PACKAGES / directory) for directory in directories)
        for name, directories in _SEARCH_PATHS.items()
    }
    # The compiler splits this path in libfontconfig, so it cannot be rewritten there.
    variables["FONTCONFIG_PATH"] = str(paths.PACKAGE_CONFIG / "fonts")
    lines = [
        f"case :${{{name}-}}: in *:{value}:*) ;;"
        f' *) export {name}="${{{name}:+${name}:}}{value}" ;; esac\n'
        for name, value in variables.items()
    ]
    files.write_file(paths.PACKAGE_VARIABLES, "".join(lines))
    fields = re.findall(rb"\n(?:Package|Architecture): .*", b"\n" + _DPKG_STATUS.read_bytes())
    digest = hashlib.sha256(b"".join(fields)).hexdigest()
    files.write_file(paths.IMAGE_PACKAGES_DIGEST, f"{digest}\n")
    if not _POSTGRESQL_SOCKETS.is_symlink() and not _POSTGRESQL_SOCKETS.exists():
        _POSTGRESQL_SOCKETS.symlink_to("/tmp")
    if dependency_mode == "shared":
        # In the other modes, the library in /etc/ld.so.preload includes this one.
        variables["LD_PRELOAD"] = str(paths.LIBRARIES / "libclide-playwright.so")
    # Puppeteer then downloads no browser, which would fail its install.
    return variables | {"PUPPETEER_EXECUTABLE_PATH": str(paths.PACKAGE_SHIMS / "chromium")}
