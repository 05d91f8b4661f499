"""Print where package managers download from, so that the allowlist follows a company's mirror."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

YARN_LOCK_DIRECTORY = Path(__file__).with_name("yarn")
CONDA_RECORD_DIRECTORY = Path("/opt/tools/conda-meta")

# `pip config` shows only what was set; pip's parser also knows the default and the precedence.
PRINT_PIP_INDEXES_SCRIPT = """
from pip._internal.commands import create_command
options, _ = create_command("install").parse_args([])
print(options.index_url, *options.extra_index_urls)
"""


def extract_base_urls(urls: Iterable[str]) -> list[str]:
    """Return the distinct HTTP(S) `urls`, without credentials, query or final slash."""
    base_urls = [
        f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path.rstrip('/')}"
        for url in map(urlsplit, urls)
        if url.scheme in {"http", "https"}
    ]
    return list(dict.fromkeys(base_urls))


def extract_origins(urls: Iterable[str]) -> list[str]:
    """Return the distinct scheme://host[:port] of the HTTP(S) `urls`, without credentials."""
    return extract_base_urls(urlsplit(url)._replace(path="").geturl() for url in urls)


def select_shared_origins(urls: Iterable[str]) -> list[str]:
    """A registry with a path of its own is on a repository manager, beside others."""
    return extract_origins(
        url for url in urls if urlsplit(url).path.strip("/") not in ("", "simple")
    )


def find_npm_url() -> str:
    return str(json.loads(_check_output("npm", "config", "list", "--json"))["registry"])


def select_npm_token_urls(npm_url: str, yarn_origins: list[str]) -> list[str]:
    """Return the URLs that may get npm's token. Yarn's host is an alias of only npm's default."""
    with tempfile.TemporaryDirectory() as directory:
        no_config = [f"--{scope}config={directory}/{scope}" for scope in ("user", "global")]
        clean_environment = ["env", "-i", "-C", directory, f"PATH={os.environ['PATH']}"]
        default_url = _check_output(
            *clean_environment, "npm", "config", "get", "registry", *no_config
        )
    is_default = len(extract_base_urls([npm_url, default_url.strip()])) == 1
    return extract_base_urls([npm_url, *yarn_origins] if is_default else [npm_url])


def find_python_indexes() -> list[str]:
    return _check_output(sys.executable, "-c", PRINT_PIP_INDEXES_SCRIPT).split()


def find_yarn_origins() -> list[str]:
    """Yarn has a default host of its own, which it also writes into every yarn.lock."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(YARN_LOCK_DIRECTORY, directory, dirs_exist_ok=True)
        _check_output("npm", "ci", "--prefix", directory, "--ignore-scripts", "--no-audit")
        yarn = (f"{directory}/node_modules/.bin/yarn", "--cache-folder", f"{directory}/cache")
        return extract_origins(_check_output(*yarn, "config", "get", "registry").split())


def find_conda_channels() -> list[str]:
    """py-rattler records the URL that it resolved `conda-forge` to with each installed package."""
    records = sorted(CONDA_RECORD_DIRECTORY.glob("*.json"))
    return extract_base_urls(json.loads(record.read_text())["channel"] for record in records)


def find_debian_sources() -> list[str]:
    # Without --no-release-info, apt lists only the sources whose indexes it has downloaded.
    output = _check_output("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)")
    return extract_base_urls(output.split())


def find_python_origins(indexes: list[str]) -> list[str]:
    """Return the indexes, and the host of their files, which only an install report reveals."""
    report = _check_output(
        *(sys.executable, "-m", "pip", "install", "pip", "--dry-run", "--report=-", "--quiet"),
        *("--ignore-installed", "--only-binary=:all:", "--no-cache-dir", "--break-system-packages"),
    )
    files = [package["download_info"]["url"] for package in json.loads(report)["install"]]
    return extract_origins([*indexes, *files])


def _check_output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


if __name__ == "__main__":
    npm_url, python_indexes = find_npm_url(), find_python_indexes()
    yarn_origins = find_yarn_origins()
    registries = {
        "version": 1,
        "npm": extract_origins([npm_url, *yarn_origins]),
        "npm_token": select_npm_token_urls(npm_url, yarn_origins),
        "python": find_python_origins(python_indexes),
        "conda": find_conda_channels(),
        "debian": find_debian_sources(),
        "repository_managers": select_shared_origins([npm_url, *python_indexes]),
    }
    print(json.dumps(registries))
