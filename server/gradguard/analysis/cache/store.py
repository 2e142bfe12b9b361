"""A folder of entries. Whatever goes wrong with it, an entry is only ever missing, never wrong."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 200_000_000
_BLOCK = 4096  # the least that a file takes of the disk
_TRIMS = 8  # of the folder, while one process writes as much as it may hold
_FOLDER = "gradguard-results"
_OURS = re.compile(r"[0-9a-f]{64}(\.\w+\.part)?")
_MARKS = {"CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n", ".gitignore": "*\n"}

_log = logging.getLogger(__name__)


def cache_home() -> Path:
    if named := os.environ.get("GRADGUARD_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(named)))
    home = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME", "")
    return Path(os.path.abspath(home if os.path.isabs(home) else os.path.expanduser("~/.cache")))


def users_store() -> Store | None:
    """None if the user has turned the cache off."""
    return Store(cache_home()) if os.environ.get("GRADGUARD_NO_CACHE", "") in ("", "0") else None


class Store:
    """Any number of processes may share one. An entry appears by a rename, and starts with its own checksum."""

    def __init__(self, home: Path, most_bytes: int = MOST_BYTES) -> None:
        self.folder, self._most_bytes = home / _FOLDER, most_bytes
        self._room = 0  # bytes that may be written before the folder is trimmed

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            if not path.is_file() or path.stat().st_size > self._most_bytes:
                return None
            stored = path.read_bytes()
        except OSError:
            return None
        if stored[:32] != _checksum(path, stored[32:]):
            return None
        with suppress(OSError):
            os.utime(path)  # what was used last goes last
        return zlib.decompress(stored[32:])

    def put(self, key: str, data: bytes) -> None:
        path, packed = self._path(key), zlib.compress(data, 1)
        if len(packed) > self._most_bytes // _TRIMS:
            return
        try:
            self._make_room(max(len(packed), _BLOCK))
            descriptor, part = tempfile.mkstemp(".part", f"{path.name}.", self.folder)
            try:
                with open(descriptor, "wb") as stream:
                    stream.write(_checksum(path, packed) + packed)
                os.replace(part, path)
            finally:
                Path(part).unlink(missing_ok=True)
        except OSError as error:
            _log.debug("not cached: %s", error)

    def clear(self) -> tuple[int, int]:
        """Gives the number of entries that were removed, and their bytes. Other files stay. Raises OSError."""
        entries = self._entries() if self.folder.is_dir() else []
        for _, _, path in entries:
            path.unlink(missing_ok=True)
        return len(entries), sum(size for _, size, _ in entries)

    def _make_room(self, size: int) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)  # entries quote the user's code
            for name, text in _MARKS.items():
                (self.folder / name).write_text(text)
        if size > self._room:
            self._room = self._most_bytes // _TRIMS
            left = self._most_bytes - self._room
            for _, taken, path in sorted(self._entries(), reverse=True):
                left -= max(taken, _BLOCK)
                if left < 0:
                    path.unlink(missing_ok=True)
        self._room -= size

    def _entries(self) -> list[tuple[int, int, Path]]:
        """Each one's last use, size and path. They include what a killed process left half written."""
        found = []
        with os.scandir(self.folder) as listing:
            for entry in listing:
                with suppress(FileNotFoundError):
                    if _OURS.fullmatch(entry.name) and not entry.is_dir(follow_symlinks=False):
                        status = entry.stat(follow_symlinks=False)
                        found.append((status.st_mtime_ns, status.st_size, Path(entry.path)))
        return found

    def _path(self, key: str) -> Path:
        return self.folder / hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def _checksum(path: Path, packed: bytes) -> bytes:
    """With the name, so that one entry cannot pass for another."""
    return hashlib.sha256(path.name.encode() + packed).digest()
