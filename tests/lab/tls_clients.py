"""Real TLS clients that the image lacks, installed into a directory that a box mounts."""

import asyncio
import hashlib
import shutil
import subprocess
from pathlib import Path

import rattler

from image.install_conda_tools import solve_specs
from scripts.lab_images import BOX_IMAGE, CA_BUNDLE

MOUNT_POINT = Path("/opt/clients")
# Each list is solved alone, into the directory of that name.
_CONDA_SPECS = {
    "bun": ["bun"],
    "deno": ["deno"],
    "firefox": ["firefox"],
    "go": ["go-nocgo"],
    "java": ["openjdk"],
    "python": ["grpcio", "httplib2"],
    "ruby": ["ruby"],
    "rust": ["rust"],
}
# The others are the libraries that conda-forge's Firefox expects from the system.
_DEBIAN_PACKAGES = ["chromium", "chromium-headless-shell", "fonts-dejavu-core", "libasound2t64"]
_UNPACK_PACKAGES = """
apt-get update --quiet --error-on=any
apt-get install --quiet --yes --no-install-recommends --download-only \
    -o Dir::Cache::Archives=/tmp "$@"
for package in /tmp/*.deb; do dpkg-deb --extract "$package" /mnt; done
chown -R --reference=/mnt /mnt
"""

_URL = "https://$HOST$URL_PATH"
_DEBIAN = f"{MOUNT_POINT}/debian"
_DEBIAN_LIBRARIES = f"{_DEBIAN}/usr/lib/$(gcc -print-multiarch)"
_DEBIAN_ENVIRONMENT = f"LD_LIBRARY_PATH={_DEBIAN_LIBRARIES}:{_DEBIAN_LIBRARIES}/pulseaudio"
_CHROMIUM_OPTIONS = "--no-sandbox --disable-gpu --disable-background-networking --no-first-run"
_CHROMIUM_OPTIONS += f" --user-data-dir=profile --dump-dom {_URL}"
# Each is a shell script that requests $URL_PATH from $HOST, in an empty directory.
CLIENTS = {
    "bun": f"""{MOUNT_POINT}/bun/bin/bun -e "await fetch('{_URL}')" """,
    "cargo": f"""PATH={MOUNT_POINT}/rust/bin:$PATH CARGO_NET_RETRY=0 \
        cargo search --index sparse+{_URL}/ serde""",
    **{
        name: f"{_DEBIAN_ENVIRONMENT} timeout 60 {_DEBIAN}/usr/lib/chromium/{name}"
        f" --headless {_CHROMIUM_OPTIONS}"
        for name in ("chromium", "chromium-headless-shell")
    },
    "deno": f"""{MOUNT_POINT}/deno/bin/deno eval "await fetch('{_URL}')" """,
    "firefox": f"""mkdir profile; {_DEBIAN_ENVIRONMENT} timeout 30 \
        {MOUNT_POINT}/firefox/bin/firefox --headless --profile profile --screenshot {_URL}""",
    "go": f"""PATH={MOUNT_POINT}/go/bin:$PATH GOPROXY={_URL} GOSUMDB=off \
        go mod download lab.test/module@v1.0.0""",
    "grpc": f"""{MOUNT_POINT}/python/bin/python -c "import grpc
channel = grpc.secure_channel('$HOST:443', grpc.ssl_channel_credentials())
channel.unary_unary('$URL_PATH/Call')(b'', timeout=10)" """,
    "httplib2": f"""{MOUNT_POINT}/python/bin/python -c "import httplib2
httplib2.Http().request('{_URL}')" """,
    "java": f"""echo 'class Get {{ public static void main(String[] urls) throws Exception {{
        java.net.URI.create(urls[0]).toURL().openStream(); }} }}' >Get.java
        {MOUNT_POINT}/java/bin/java Get.java {_URL}""",
    "ruby": f"""{MOUNT_POINT}/ruby/bin/ruby -rnet/http -e "Net::HTTP.get(URI('{_URL}'))" """,
}


def install_clients(cache_directory: Path) -> Path:
    """Return the directory to mount at MOUNT_POINT. It is reused until the lists change."""
    digest = hashlib.sha256(repr((_CONDA_SPECS, _DEBIAN_PACKAGES)).encode()).hexdigest()
    directory = cache_directory / digest[:12]
    installers = dict.fromkeys(_CONDA_SPECS, install_conda_packages)
    for name, install in (installers | {"debian": _unpack_debian_packages}).items():
        if not (marker := directory / f"{name}.installed").exists():
            shutil.rmtree(directory / name, ignore_errors=True)
            (directory / name).mkdir(parents=True)
            install(directory / name)
            marker.touch()
    return directory


def install_conda_packages(prefix: Path, specs: list[str] | None = None) -> None:
    async def install_packages():
        records = await solve_specs(specs or _CONDA_SPECS[prefix.name], rattler.Subdir.current())
        await rattler.install(
            records,
            prefix,
            alternative_target_prefix=MOUNT_POINT / prefix.name,
            execute_link_scripts=False,
            show_progress=False,
        )

    asyncio.run(install_packages())


def _unpack_debian_packages(directory: Path) -> None:
    """Runs in the box's image, so that apt fetches exactly the libraries that it lacks."""
    volumes = [f"--volume={directory}:/mnt", f"--volume={CA_BUNDLE}:/run/secrets/extra_ca:ro"]
    docker_run = ["docker", "run", "--rm", *volumes, "--entrypoint=with-extra-ca", BOX_IMAGE]
    subprocess.run(
        [*docker_run, "sh", "-ec", _UNPACK_PACKAGES, "sh", *_DEBIAN_PACKAGES], check=True
    )
