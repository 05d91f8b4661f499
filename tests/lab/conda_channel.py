"""Publishes conda packages in the lab, at the URL that the image has for conda-forge."""

import asyncio
import hashlib
import io
import json
import shutil
import tarfile
import urllib.request
from pathlib import Path

import rattler

from image.install_conda_tools import solve_specs

# conda-build's placeholder, which the installer replaces by the prefix in text files.
PREFIX = "/opt/anaconda1anaconda2anaconda3"


class CondaChannel:
    """`directory` is the channel's root. Tests share the lab's, so packages are never removed."""

    def __init__(self, directory):
        self.directory = Path(directory)
        for subdir in ("noarch", str(rattler.Subdir.current())):
            (self.directory / subdir).mkdir(parents=True, exist_ok=True)
            if not (self.directory / subdir / "repodata.json").exists():
                self._write_index(subdir, {"packages": {}, "packages.conda": {}})

    @classmethod
    def from_lab(cls, lab):
        return cls(lab.directory / "conda-forge")

    def add_package(self, name, version, files, depends=(), build="0"):
        """`files` maps a path to text, which may contain PREFIX. Return the archive's path."""
        subdir = str(rattler.Subdir.current())
        record = {"name": name, "version": version, "build": build, "build_number": 0}
        record |= {"depends": list(depends), "subdir": subdir}
        content = _build_archive(record, files)
        archive = self.directory / subdir / f"{name}-{version}-{build}.tar.bz2"
        archive.write_bytes(content)
        record |= {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self._add_record(archive, record)
        return archive

    def add_program(self, name, version, commands=None, **options):
        """Add a package whose commands each print their name, `version` and their arguments."""
        files = {
            f"bin/{command}": f'#!/bin/sh\necho {command} {version} "$@"\n'
            for command in commands or [name]
        }
        return self.add_package(name, version, files, **options)

    def add_real_packages(self, specs, cache_directory, excluded_names=()):
        """Copy the solution of `specs` from conda-forge, keeping archives in `cache_directory`.

        The packages in `excluded_names` are listed in the index, but cannot be downloaded.
        """
        for record in asyncio.run(solve_specs(specs, rattler.Subdir.current())):
            archive = self.directory / record.subdir / record.file_name
            if record.name.normalized not in excluded_names and not archive.exists():
                shutil.copyfile(_download_file(record.url, Path(cache_directory)), archive)
            self._add_record(archive, json.loads(record.to_json()))

    def _add_record(self, archive, record):
        index = json.loads(archive.with_name("repodata.json").read_text())
        index["packages.conda" if archive.suffix == ".conda" else "packages"][archive.name] = record
        self._write_index(archive.parent.name, index)

    def _write_index(self, subdir, index):
        text = json.dumps(index | {"info": {"subdir": subdir}})
        (self.directory / subdir / "repodata.json").write_text(text)


def _download_file(url, cache_directory):
    path = cache_directory / url.rpartition("/")[2]
    if not path.exists():
        urllib.request.urlretrieve(url, temp_path := path.with_name(f"{path.name}.part"))
        temp_path.rename(path)
    return path


def _build_archive(record, files):
    entries = [
        {
            "_path": path,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(text.encode()).hexdigest(),
            "size_in_bytes": len(text.encode()),
            **({"file_mode": "text", "prefix_placeholder": PREFIX} if PREFIX in text else {}),
        }
        for path, text in files.items()
    ]
    metadata = {
        "info/index.json": json.dumps(record),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": entries}),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for path, text in (metadata | files).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
