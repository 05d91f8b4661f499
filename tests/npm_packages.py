"""GitHub's API descriptions, which slow tests download with npm."""

import json
import subprocess
import tarfile

# Each is a package and the path of a JSON file in it.
GRAPHQL_SCHEMA = ("@octokit/graphql-schema@16.0.0", "schema.json")
OPENAPI_DESCRIPTION = ("@octokit/openapi@24.0.0", "generated/api.github.com.json")


def read_package_json(package, path, download_directory):
    subprocess.run(["npm", "pack", "--silent", package], cwd=download_directory, check=True)
    with tarfile.open(next(download_directory.glob("*.tgz"))) as archive:
        return json.load(archive.extractfile(f"package/{path}"))
