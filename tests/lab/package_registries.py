"""Publishes packages on the lab's npm registry and Python index, without signatures."""

import base64
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import urllib.request
import zipfile


class PackageRegistries:
    def __init__(self, lab):
        self._directory = lab.directory / "packages"
        self._npm_url = lab.registries["npm"][0]
        self._files_url = lab.registries["python"][-1]
        (self._directory / "wheels").mkdir(parents=True, exist_ok=True)

    def add_npm_program(self, name, version, command=None):
        """The command prints its name, `version` and its arguments. Return the archive's path."""
        command = command or name
        manifest = {"name": name, "version": version, "bin": {command: f"bin/{command}.js"}}
        script = (
            f"#!/usr/bin/env node\nconsole.log('{command} {version}', ...process.argv.slice(2))"
        )
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for path, text in {
                "package.json": json.dumps(manifest),
                f"bin/{command}.js": script,
            }.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        return self._publish_npm_archive(manifest, buffer.getvalue())

    def add_real_npm_package(self, name, version):
        with urllib.request.urlopen(f"{self._npm_url}/{name}/{version}") as response:
            manifest = json.load(response)
        with urllib.request.urlopen(manifest["dist"]["tarball"]) as response:
            return self._publish_npm_archive(manifest, response.read())

    def add_python_program(self, name, version):
        """The command `name` prints its name and `version`."""
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        path = self._directory / f"wheels/{module}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{module}.py", f"def main(): print('{name} {version}')")
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {module}:main")
            wheel.writestr(f"{info}/RECORD", "")
        self._write_python_index()

    def add_real_python_packages(self, *requirements):
        options = ["--quiet", "--only-binary=:all:", "--python-version=3.13"]
        command = [sys.executable, "-m", "pip", "download", *options, *requirements]
        subprocess.run([*command, "--dest", self._directory / "wheels"], check=True)
        self._write_python_index()

    def _publish_npm_archive(self, manifest, content):
        name, version = manifest["name"], manifest["version"]
        archive = self._directory / name / "-" / f"{version}.tgz"
        archive.parent.mkdir(parents=True, exist_ok=True)
        archive.write_bytes(content)
        distribution = {
            "tarball": f"{self._npm_url}/{name}/-/{archive.name}",
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}",
        }
        index = self._directory / name / "index.json"
        versions = json.loads(index.read_bytes())["versions"] if index.exists() else {}
        versions[version] = manifest | {"dist": distribution}
        index.write_text(
            json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions})
        )
        return archive

    def _write_python_index(self):
        links_by_project = {}
        for wheel in self._directory.glob("wheels/*.whl"):
            project = re.sub(r"[_.]+", "-", wheel.name.partition("-")[0]).lower()
            link = f'<a href="{self._files_url}/wheels/{wheel.name}">{wheel.name}</a>'
            links_by_project.setdefault(project, []).append(link)
        for project, links in links_by_project.items():
            (directory := self._directory / "simple" / project).mkdir(parents=True, exist_ok=True)
            (directory / "index.html").write_text("\n".join(links))
