"""LevelDB and LMDB, read without touching them and written whole or not at all."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import lmdb
import plyvel

from caffe_sd.errors import CaffeError, require
from caffe_sd.files import StrPath, os_errors, written_aside

Record = tuple[bytes, bytes]

_MARKER_FILES = {"leveldb": "CURRENT", "lmdb": "data.mdb"}
_RECORDS_A_WRITE = 1000


def check_backend(backend: str) -> str:
    require(backend.lower() in _MARKER_FILES, f'unknown backend "{backend}"; use lmdb or leveldb')
    return backend.lower()


@contextmanager
def _database_errors(action: str, path: StrPath) -> Iterator[None]:
    try:
        with os_errors(action, path):
            yield
    except (plyvel.Error, lmdb.Error) as error:
        reason = error.args[0] if error.args else ""
        reason = reason.decode(errors="replace") if isinstance(reason, bytes) else error
        raise CaffeError(f"cannot {action} {path}: {reason}") from error


class _LevelDB:
    """Opening a LevelDB locks it and writes to it, so this opens a private folder instead, with
    links to the tables and copies of the small files."""

    def __init__(self, path: Path) -> None:
        shadow = Path(tempfile.mkdtemp(prefix="caffe-sd-"))
        # The database, then its iterators: plyvel crashes if they are collected in the wrong order.
        self._handles: list[Any] = []
        weakref.finalize(self, _close, self._handles, shadow)
        for file in path.resolve().iterdir():
            if file.suffix in (".ldb", ".sst"):
                (shadow / file.name).symlink_to(file)
            elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST-")):
                shutil.copyfile(file, shadow / file.name)
        # Open tables are mapped into memory, and a scan needs few at a time.
        self._handles.append(plyvel.DB(str(shadow), paranoid_checks=True, max_open_files=16))

    def __iter__(self) -> Iterator[Record]:
        iterator = self._handles[0].iterator(fill_cache=False, verify_checksums=True)
        self._handles.append(iterator)
        try:
            yield from iterator
        finally:
            self._handles.remove(iterator)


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
        with self._environment.begin() as transaction:
            yield from transaction.cursor()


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


def write_database(
    path: StrPath, backend: str, records: Iterable[Record], replace: bool = False
) -> None:
    """Creates a database. With `replace`, an old one goes once the new one is whole."""
    write = _write_lmdb if check_backend(backend) == "lmdb" else _write_leveldb
    replacing = replace and Path(path, _MARKER_FILES[backend.lower()]).exists()
    if not replacing:
        refuse_existing(path)
    remaining = iter(records)
    chunks = iter(lambda: list(itertools.islice(remaining, _RECORDS_A_WRITE)), [])
    with written_aside(path) as scratch, _database_errors("write the database", path):
        write(scratch, chunks)
        if replacing:
            shutil.rmtree(os.path.realpath(path))


def _write_leveldb(path: Path, chunks: Iterable[list[Record]]) -> None:
    # Some builds of Caffe cannot read snappy.
    with plyvel.DB(str(path), create_if_missing=True, compression=None) as database:
        for chunk in chunks:
            with database.write_batch(sync=True) as batch:
                for key, value in chunk:
                    batch.put(key, value)
        # Moves the last records from the log to a table, so that readers need not replay them.
        database.compact_range()


def _write_lmdb(path: Path, chunks: Iterable[list[Record]]) -> None:
    size = 1 << 24
    with lmdb.open(str(path), map_size=size, sync=False) as environment:
        for chunk in chunks:
            page = environment.stat()["psize"]
            size += sum(2 * len(value) + 2 * page for _, value in chunk)
            environment.set_mapsize(size)
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(chunk)
        environment.sync(True)
