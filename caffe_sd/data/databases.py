"""LevelDB and LMDB, read without touching them and written whole or not at all."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import lmdb
import numpy as np
import plyvel

from caffe_sd.allocator import forget_mapped_pages
from caffe_sd.errors import CaffeError, require
from caffe_sd.files import StrPath, os_errors, written_aside

Record = tuple[bytes, bytes]

_MARKER_FILES = {"leveldb": "CURRENT", "lmdb": "data.mdb"}
_TABLE_END = (0xDB4775248B80FB57).to_bytes(8, "little")
_BYTES_MAPPED = 64 << 20
_BYTES_A_COMMIT = 8 << 20


def check_backend(backend: str) -> str:
    require(backend.lower() in _MARKER_FILES, f'unknown backend "{backend}"; use lmdb or leveldb')
    return backend.lower()


@contextmanager
def _database_errors(action: str, path: StrPath) -> Iterator[None]:
    try:
        with os_errors(action, path):
            yield
    except (plyvel.Error, lmdb.Error) as error:
        raise CaffeError(f"cannot {action} {path}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    first = error.args[0] if error.args else ""
    return first.decode(errors="replace") if isinstance(first, bytes) else str(error)


class _LevelDB:
    """Opening a LevelDB locks it and writes to it, so this opens a private folder instead, with
    links to the tables and copies of the small files."""

    def __init__(self, path: Path) -> None:
        shadow = Path(tempfile.mkdtemp(prefix="caffe-sd-"))
        # The database, then its iterators: plyvel crashes if they are collected in the wrong order.
        self._handles: list[Any] = []
        weakref.finalize(self, _close, self._handles, shadow)
        for file in path.resolve().iterdir():
            if file.suffix in (".ldb", ".sst") and _is_whole_table(file):
                (shadow / file.name).symlink_to(file)
            elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST-")):
                shutil.copyfile(file, shadow / file.name)
        # Open tables are mapped into memory, and a scan needs few at a time.
        try:
            self._handles.append(plyvel.DB(str(shadow), paranoid_checks=True, max_open_files=16))
        except plyvel.Error as error:
            reason = _reason(error).replace(str(shadow), str(path))
            raise CaffeError(f"the database {path} is truncated or corrupt: {reason}") from error

    def __iter__(self) -> Iterator[Record]:
        iterator = self._handles[0].iterator(fill_cache=False, verify_checksums=True)
        self._handles.append(iterator)
        try:
            yield from iterator
        finally:
            self._handles.remove(iterator)


def _is_whole_table(path: Path) -> bool:
    """A scan passes over a truncated table in silence, whereas a missing one is reported."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_TABLE_END), 0))
        return file.read() == _TABLE_END


def _close(handles: list[Any], shadow: Path) -> None:
    for handle in reversed(handles):
        handle.close()
    shutil.rmtree(shadow, ignore_errors=True)


class _LMDB:
    # py-lmdb refuses to open one file twice in a process, so its readers share one of these.
    _open: ClassVar[weakref.WeakValueDictionary[tuple[int, int], "_LMDB"]] = (
        weakref.WeakValueDictionary()
    )

    @classmethod
    def shared(cls, path: Path) -> "_LMDB":
        status = (path / "data.mdb").stat()
        key = (status.st_dev, status.st_ino)
        return cls._open.get(key) or cls._open.setdefault(key, cls(path, status.st_size))

    def __init__(self, path: Path, size: int) -> None:
        self._environment = lmdb.open(str(path), readonly=True, lock=False)
        # Reading a mapped page past the end of the file would kill the process.
        pages = self._environment.info()["last_pgno"] + 1
        require(size >= pages * self._environment.stat()["psize"], f"{path}/data.mdb is truncated")

    def __iter__(self) -> Iterator[Record]:
        low, high, unreleased = math.inf, 0, math.inf
        with self._environment.begin(buffers=True) as transaction:
            for key, value in transaction.cursor():
                yield bytes(key), bytes(value)
                # Mapped pages that have been read would count as this process's memory.
                unreleased += len(key) + len(value)
                if unreleased > _BYTES_MAPPED:
                    address = np.frombuffer(value or key, np.uint8).ctypes.data
                    low, high, unreleased = min(low, address), max(high, address), 0
                    forget_mapped_pages(int(low), int(high - low))


class Database:
    """A database open for reading. It is left untouched, so any number of runs can share it."""

    def __init__(self, path: StrPath, backend: str) -> None:
        self.path = Path(path)
        backend = check_backend(backend)
        with _database_errors("open the database", path):
            require(self.path.exists(), f"{path} does not exist")
            found = [kind for kind, name in _MARKER_FILES.items() if (self.path / name).exists()]
            if backend not in found:
                hint = f"; its backend is {found[0].upper()}" if found else ""
                raise CaffeError(f"{path} holds no {backend.upper()} database{hint}")
            self._store = _LMDB.shared(self.path) if backend == "lmdb" else _LevelDB(self.path)

    def __iter__(self) -> Iterator[Record]:
        """Every key and value, in key order."""
        with _database_errors("read the database", self.path):
            yield from self._store


def refuse_existing(path: StrPath) -> None:
    require(not os.path.lexists(path), f"{path} already exists; remove it or choose another name")


@contextmanager
def database_writer(
    path: StrPath, backend: str, replace: bool = False
) -> Iterator[Callable[[bytes, bytes], None]]:
    """Yields `put(key, value)`. With `replace`, an old database goes once the new one is whole."""
    backend = check_backend(backend)
    replacing = replace and Path(path, _MARKER_FILES[backend]).exists()
    if not replacing:
        refuse_existing(path)
    pending: list[Record] = []
    pending_bytes = 0
    with written_aside(path) as scratch, _database_errors("write the database", path):
        with (_writing_lmdb if backend == "lmdb" else _writing_leveldb)(scratch) as commit:

            def put(key: bytes, value: bytes) -> None:
                nonlocal pending_bytes
                pending.append((key, value))
                pending_bytes += len(value) + len(key)
                if pending_bytes >= _BYTES_A_COMMIT:
                    commit(pending)
                    pending.clear()
                    pending_bytes = 0

            yield put
            commit(pending)
        if replacing:
            shutil.rmtree(os.path.realpath(path))


def write_database(
    path: StrPath, backend: str, records: Iterable[Record], replace: bool = False
) -> None:
    with database_writer(path, backend, replace) as put:
        for key, value in records:
            put(key, value)


@contextmanager
def _writing_leveldb(path: Path) -> Iterator[Callable[[list[Record]], None]]:
    def commit(records: list[Record]) -> None:
        with database.write_batch() as batch:
            for key, value in records:
                batch.put(key, value)

    # Some builds of Caffe cannot read snappy.
    with plyvel.DB(str(path), create_if_missing=True, compression=None) as database:
        yield commit
        # Moves the last records from the log to a synced table, so that no reader replays them.
        database.compact_range()


@contextmanager
def _writing_lmdb(path: Path) -> Iterator[Callable[[list[Record]], None]]:
    def commit(records: list[Record]) -> None:
        page = environment.stat()["psize"]
        used = page * (environment.info()["last_pgno"] + 64)
        environment.set_mapsize(used + sum(2 * (len(value) + page) for _, value in records))
        with environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(records)

    with lmdb.open(str(path), sync=False) as environment:
        yield commit
        environment.sync(True)
