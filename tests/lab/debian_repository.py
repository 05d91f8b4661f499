"""Publishes Debian packages in the lab, in a flat repository that is signed with a new key."""

import base64
import hashlib
import io
import shutil
import struct
import subprocess
import tarfile
import time
from email.utils import formatdate
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from scripts.lab_images import BOX_IMAGE, CA_BUNDLE

_DOWNLOAD_PACKAGES = """
apt-get update --quiet --error-on=any
apt-get install --quiet --yes --no-install-recommends --download-only \
    -o Dir::Cache::Archives=/mnt "$@"
for archive in /mnt/*.deb; do dpkg-deb --field "$archive" >"${archive%.deb}.control"; done
chown -R --reference=/mnt /mnt
"""


class DebianRepository:
    """A directory of the lab's files, served at https://HOST/files/NAME."""

    def __init__(self, lab, name):
        self.name, self.directory = name, lab.directory / "files" / name
        self.directory.mkdir()
        self._key, self._stanzas = _SigningKey(), {}
        (self.directory / "key.gpg").write_bytes(self._key.export_certificate())

    def add_package(self, name, files, version="1.0", postinst=None, **fields):
        """`files` maps a path to text, bytes or, for a symlink, a Path. Return the archive."""
        fields = {"Package": name, "Version": version, "Architecture": "all"} | fields
        control = "".join(f"{key}: {value}\n" for key, value in fields.items())
        control += "Maintainer: Lab <lab@lab.test>\nDescription: A test package\n"
        scripts = {"postinst": postinst} if postinst else {}
        members = {
            "debian-binary": b"2.0\n",
            "control.tar.gz": _build_tar({"control": control} | scripts),
            "data.tar.gz": _build_tar(files),
        }
        archive = self.directory / f"{name}_{version}_all.deb"
        archive.write_bytes(_build_ar(members))
        self._add_stanza(archive, control)
        return archive

    def add_real_packages(self, names, cache_directory):
        """Add what the box's image lacks for `names`, keeping archives in `cache_directory`."""
        directory = cache_directory / hashlib.sha256(repr(names).encode()).hexdigest()[:12]
        if not (marker := directory / "downloaded").exists():
            directory.mkdir(exist_ok=True)
            mounts = [f"-v{directory}:/mnt", f"-v{CA_BUNDLE}:/run/secrets/extra_ca:ro"]
            docker_run = ["docker", "run", "--rm", *mounts, "--entrypoint=with-extra-ca", BOX_IMAGE]
            subprocess.run([*docker_run, "sh", "-ec", _DOWNLOAD_PACKAGES, "sh", *names], check=True)
            marker.touch()
        for source in directory.glob("*.deb"):
            archive = shutil.copyfile(source, self.directory / source.name.replace("%", "-"))
            self._add_stanza(archive, source.with_suffix(".control").read_text())

    def publish_index(self):
        index = "\n".join(self._stanzas.values()).encode()
        release = (
            f"Date: {formatdate(usegmt=True)}\nSHA256:\n"
            f" {hashlib.sha256(index).hexdigest()} {len(index)} Packages\n"
        ).encode()
        (self.directory / "Packages").write_bytes(index)
        (self.directory / "Release").write_bytes(release)
        signature = base64.encodebytes(self._key.sign_data(release)).decode()
        (self.directory / "Release.gpg").write_text(
            f"-----BEGIN PGP SIGNATURE-----\n\n{signature}-----END PGP SIGNATURE-----\n"
        )

    def configure_box(self, box, host="allowed.test", key_repository=None):
        """Return the shell command that makes this the only source of the agent's apt."""
        directory = f"/tmp/apt-{self.name}-{host}"
        key = (key_repository or self).directory.joinpath("key.gpg").read_bytes()
        files = {
            "key.gpg": key,
            "sources.list": f"deb [signed-by={directory}/key.gpg]"
            f" https://{host}/files/{self.name} ./\n".encode(),
            "apt.conf": f'Dir::Etc::SourceList "{directory}/sources.list";\n'
            'Dir::Etc::SourceParts "-";\n'.encode(),
        }
        code = f"""import pathlib
directory = pathlib.Path({directory!r}); directory.mkdir(exist_ok=True)
for name, content in {files!r}.items(): (directory / name).write_bytes(content)"""
        assert box.run_python(code).succeeded
        return f"export APT_CONFIG={directory}/apt.conf"

    def _add_stanza(self, archive, control):
        content = archive.read_bytes()
        self._stanzas[control.partition("\n")[0]] = (
            f"{control}Filename: ./{archive.name}\nSize: {len(content)}\n"
            f"SHA256: {hashlib.sha256(content).hexdigest()}\n"
        )


class _SigningKey:
    """A version 4 OpenPGP key with legacy Ed25519 (RFC 9580), so that tests need no gpg."""

    _ALGORITHM, _SHA256, _CURVE_OID = 22, 8, bytes.fromhex("092b06010401da470f01")

    def __init__(self):
        self._private_key = Ed25519PrivateKey.generate()
        self._timestamp = struct.pack(">I", int(time.time()) - 3600)
        point = b"\x40" + self._private_key.public_key().public_bytes_raw()
        header = b"\x04" + self._timestamp + bytes([self._ALGORITHM])
        self._body = header + self._CURVE_OID + _encode_integer(point)
        self._hashed_key = b"\x99" + struct.pack(">H", len(self._body)) + self._body

    def export_certificate(self):
        user_id = b"Lab"
        data = self._hashed_key + b"\xb4" + struct.pack(">I", len(user_id)) + user_id
        key_flags = b"\x02\x1b\x03"  # May certify and sign.
        certification = self.sign_data(data, signature_type=0x13, subpackets=key_flags)
        return _encode_packet(6, self._body) + _encode_packet(13, user_id) + certification

    def sign_data(self, data, signature_type=0, subpackets=b""):
        fingerprint = hashlib.sha1(self._hashed_key).digest()
        subpackets += b"\x05\x02" + self._timestamp + b"\x16\x21\x04" + fingerprint
        header = bytes([4, signature_type, self._ALGORITHM, self._SHA256])
        header += struct.pack(">H", len(subpackets)) + subpackets
        digest = hashlib.sha256(data + header + b"\x04\xff" + struct.pack(">I", len(header)))
        signature = self._private_key.sign(digest.digest())
        integers = _encode_integer(signature[:32]) + _encode_integer(signature[32:])
        return _encode_packet(2, header + b"\0\0" + digest.digest()[:2] + integers)


def _encode_integer(value):
    return struct.pack(">H", int.from_bytes(value).bit_length()) + value.lstrip(b"\0")


def _encode_packet(tag, body):
    return bytes([0x80 | tag << 2, len(body)]) + body


def _build_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", format=tarfile.GNU_FORMAT) as archive:
        for path, content in files.items():
            member, data = tarfile.TarInfo(f"./{path}"), b""
            if isinstance(content, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            else:
                data = content.encode() if isinstance(content, str) else content
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _build_ar(members):
    chunks = [b"!<arch>\n"]
    for name, content in members.items():
        header = f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n"
        chunks += [header.encode(), content, b"\n" * (len(content) % 2)]
    return b"".join(chunks)
