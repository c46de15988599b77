"""LevelDB and LMDB, read without touching them and written whole or not at all."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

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


class Database:
    """A database open for reading.

    Opening a LevelDB locks it and writes to it, so each reader opens a private folder of links
    to the tables and copies of the small files. Any number of runs can share one database.
    """

    def __init__(self, path: StrPath, backend: str) -> None:
        self.path = Path(path)
        self.backend = check_backend(backend)
        self._check_kind()
        with _database_errors("open the database", path):
            shadow = tempfile.mkdtemp(prefix="caffe-sd-")
            self._open: list[plyvel.DB | lmdb.Environment] = []
            self.close = weakref.finalize(self, _close, self._open, shadow)
            opener = self._open_lmdb if self.backend == "lmdb" else self._open_leveldb
            opener(Path(shadow))

    def _check_kind(self) -> None:
        require(self.path.exists(), f"{self.path} does not exist")
        found = [kind for kind, name in _MARKER_FILES.items() if (self.path / name).exists()]
        if self.backend not in found:
            hint = f"; it is an {found[0].upper()}, so set that backend" if found else ""
            raise CaffeError(f"{self.path} holds no {self.backend.upper()} database{hint}")

    def _open_leveldb(self, shadow: Path) -> None:
        for file in self.path.resolve().iterdir():
            if file.suffix in (".ldb", ".sst"):
                (shadow / file.name).symlink_to(file)
            elif file.suffix == ".log" or file.name.startswith(("CURRENT", "MANIFEST-")):
                shutil.copyfile(file, shadow / file.name)
        # Open tables are mapped into memory, and a scan needs few at a time.
        self._open.append(plyvel.DB(str(shadow), paranoid_checks=True, max_open_files=16))

    def _open_lmdb(self, shadow: Path) -> None:
        # py-lmdb refuses to open one path twice in a process.
        file = self.path.resolve() / "data.mdb"
        (shadow / "data.mdb").symlink_to(file)
        environment = lmdb.open(str(shadow), readonly=True, lock=False)
        self._open.append(environment)
        # Reading a mapped page past the end of the file would kill the process.
        pages, page_size = environment.info()["last_pgno"] + 1, environment.stat()["psize"]
        require(file.stat().st_size >= pages * page_size, f"{file} is truncated")

    def __iter__(self) -> Iterator[Record]:
        """Every key and value, in key order."""
        with _database_errors("read the database", self.path):
            if self.backend == "lmdb":
                yield from self._open[0].begin().cursor()
            else:
                yield from self._open[0].iterator(fill_cache=False, verify_checksums=True)


def _close(handles: list[plyvel.DB | lmdb.Environment], shadow: str) -> None:
    for handle in handles:
        handle.close()
    shutil.rmtree(shadow, ignore_errors=True)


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
