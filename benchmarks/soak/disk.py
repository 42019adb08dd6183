"""A disk that can really be filled: a tmpfs that holds all of the lab's tables and indexes."""

import errno
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.rig import Rig

_ROOMY = 2**32  # bytes; a tmpfs takes memory only for what it holds
_MARGIN = 2**24  # more than the lab writes while the disk is being shrunk


class Disk:
    """The write-ahead log is elsewhere, so Postgres stays up and refuses to extend a table."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._path = rig, rig.folder / "disk"

    def mount(self) -> str | None:
        """Move the tables to the disk. Returns the reason if this process may not mount one."""
        self._path.mkdir()
        owner = (self._rig.folder / "home" / "postgres").stat()
        options = f"size={_ROOMY},mode=700,uid={owner.st_uid},gid={owner.st_gid}"
        try:
            self._run("mount", "-t", "tmpfs", "-o", options, "tmpfs")
        except subprocess.CalledProcessError as error:
            return str(error.stderr).strip().partition("\n")[0]
        except FileNotFoundError:
            return "There is no `mount` command."
        self._rig.closing.callback(self._unmount)
        self._rig.rows(f"CREATE TABLESPACE small LOCATION '{self._path}'")
        for kind in ("TABLE", "INDEX"):
            self._rig.rows(f"ALTER {kind} ALL IN TABLESPACE pg_default SET TABLESPACE small")
        return None

    @contextmanager
    def full(self) -> Iterator[None]:
        ballast = self._path / "ballast"
        self._resize(shutil.disk_usage(self._path).used + _MARGIN)
        try:
            with ballast.open("wb", buffering=0) as file:
                try:
                    while True:
                        file.write(bytes(2**20))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
            yield
        finally:
            self._resize(_ROOMY)
            ballast.unlink()

    def _resize(self, size: int) -> None:
        self._run("mount", "-o", f"remount,size={size}")

    def _unmount(self) -> None:
        try:
            self._rig.stack.stop()
        finally:
            self._run("umount", "--lazy")

    def _run(self, *command: str) -> None:
        subprocess.run(
            [*command, os.fspath(self._path)], check=True, capture_output=True, text=True
        )
