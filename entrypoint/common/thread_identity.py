"""Sets the calling thread's uids and gids. The C library would change every thread's."""

import ctypes
import os
from collections.abc import Sequence

_UNCHANGED = -1
_SYSCALL_NUMBERS = {
    "x86_64": {"setgroups": 116, "setresuid": 117, "setresgid": 119},
    "aarch64": {"setgroups": 159, "setresuid": 147, "setresgid": 149},
}
_LIBC = ctypes.CDLL(None, use_errno=True)


def set_uids(*, real: int = _UNCHANGED, effective: int) -> None:
    _invoke_syscall("setresuid", *map(ctypes.c_uint, (real, effective, _UNCHANGED)))


def set_gids(*, effective: int) -> None:
    _invoke_syscall("setresgid", *map(ctypes.c_uint, (_UNCHANGED, effective, _UNCHANGED)))


def set_groups(gids: Sequence[int]) -> None:
    _invoke_syscall("setgroups", ctypes.c_size_t(len(gids)), (ctypes.c_uint * len(gids))(*gids))


def _invoke_syscall(name: str, *arguments: object) -> None:
    if _LIBC.syscall(_SYSCALL_NUMBERS[os.uname().machine][name], *arguments):
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
