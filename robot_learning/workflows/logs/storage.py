"""The raw messages of a rosbag2 bag: MCAP or sqlite3, split or compressed, whole or cut short.

The usual readers need a bag's index and metadata, which are written last and so lost in a crash.
This reads front to back, a block of messages at a time, and keeps every message that is whole.
"""

import re
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
import numpy as np
import zstandard
from numba import njit

from robot_learning.errors import InputError

MCAP, ZSTD = b"\x89MCAP0\r\n", b"\x28\xb5\x2f\xfd"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK = 2, 3, 4, 5, 6
"""MCAP's opcodes."""
PAGE = 4096
"""SQLite's, as rosbag2 leaves it."""
BLOCK, LARGEST_RECORD, ROWS = 2**22, 2**30, 10_000
"""Bytes that are read at a time, the most that one record may have, and a database's rows in one batch."""


class Batch(NamedTuple):
    """Messages of one topic and one length."""

    topic: str
    received: np.ndarray
    """[ns]"""
    rows: np.ndarray


def _batches(
    topic: str, received: np.ndarray, data: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> Iterator[Batch]:
    if data[starts[0] : starts[0] + 4].tobytes() == ZSTD:  # Each message is compressed on its own.
        unzip = zstandard.ZstdDecompressor()
        blobs = [
            unzip.decompress(data[a : a + n].tobytes(), LARGEST_RECORD) for a, n in zip(starts, sizes, strict=True)
        ]
        yield from _of_blobs(topic, received, blobs)
        return
    for size in np.unique(sizes[sizes > 4]):
        own = sizes == size
        yield Batch(topic, received[own], np.lib.stride_tricks.sliding_window_view(data, size)[starts[own]])


def _of_blobs(topic: str, received: np.ndarray, blobs: list[bytes]) -> Iterator[Batch]:
    sizes = np.array([len(blob) for blob in blobs])
    return _batches(topic, received, np.frombuffer(b"".join(blobs), np.uint8), np.cumsum(sizes) - sizes, sizes)


@njit(cache=True)
def _scan(data: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each whole record's opcode, start and length, and where the last of them ends."""
    records, count, at = np.empty((len(data) // 9 + 1, 3), np.int64), 0, 0
    while at + 9 <= len(data) and data[at]:
        length = np.int64(0)
        for k in range(8):
            length |= np.int64(data[at + 1 + k]) << (8 * k)
        if not 0 <= length <= len(data) - at - 9:
            break
        records[count, 0], records[count, 1], records[count, 2] = data[at], at + 9, length
        count, at = count + 1, at + 9 + int(length)
    return records[:count], at


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = at + 4 + struct.unpack_from("<I", data, at)[0]
    return data[at + 4 : end].decode(errors="replace"), end


def _unchunked(chunk: bytes) -> bytes:
    """Return a chunk's records, as far as they can be had."""
    compression, at = _text(chunk, 28)
    packed = chunk[at + 8 :]
    if compression == "zstd":
        return (
            zstandard.ZstdDecompressor()
            .stream_reader(packed)
            .read(min(struct.unpack_from("<Q", chunk, 16)[0], LARGEST_RECORD))
        )
    return (
        bytes(lz4.frame.LZ4FrameDecompressor().decompress(packed, LARGEST_RECORD)) if compression == "lz4" else packed
    )


class Bag:
    """A bag's folder, or one of its files. `types` and `losses` are filled in as it is read."""

    def __init__(self, path: Path) -> None:
        folder = path.parent if path.name == "metadata.yaml" else path
        files = [own for own in (folder.iterdir() if folder.is_dir() else [path]) if self.is_storage(own)]
        self._files = sorted(files, key=lambda own: [int(n) for n in re.findall(r"\d+", own.name)])
        if not self._files:
            raise InputError(f"{path}: holds no .mcap or .db3 file. Give a rosbag2 folder, or a CSV file.")
        self.types: dict[str, str] = {}
        self.losses: list[str] = []

    @staticmethod
    def is_storage(path: Path) -> bool:
        return path.name.lower().removesuffix(".zstd").endswith((".mcap", ".db3"))

    def read(self, topics: Collection[str]) -> Iterator[Batch]:
        """Yield the messages of these topics."""
        for path in self._files:
            packed, self._cut = path.suffix.lower() == ".zstd", False
            with path.open("rb") as raw:
                file = zstandard.ZstdDecompressor().stream_reader(raw) if packed else raw
                try:
                    if ".mcap" in path.name.lower():
                        yield from self._mcap(path, file, topics)
                    elif packed or path.stat().st_size % PAGE:
                        yield from self._copy_of_database(file, topics)
                    else:
                        yield from self._database(path, topics)
                except (zstandard.ZstdError, RuntimeError, struct.error, sqlite3.DatabaseError):
                    self._cut = True
            if self._cut:
                self.losses.append(f"{path.name} is cut short or damaged; the whole messages before that are kept")

    def _mcap(self, path: Path, file: BinaryIO, topics: Collection[str]) -> Iterator[Batch]:
        if not MCAP.startswith(file.read(len(MCAP)) or b""):
            raise InputError(f"{path}: not an MCAP file. Check the path.")
        self._schemas, self._channels, rest, self._cut = dict[int, str](), dict[int, str](), b"", True
        while (more := file.read(max(BLOCK, len(rest)))) and len(rest) < LARGEST_RECORD:
            rest += more
            records, end = _scan(np.frombuffer(rest, np.uint8))
            yield from self._records(rest, records, topics)
            self._cut, rest = self._cut and FOOTER not in records[:, 0], rest[end:]
        if self._cut and rest[:1] == bytes([CHUNK]):
            inner = _unchunked(rest[9:])
            yield from self._records(inner, _scan(np.frombuffer(inner, np.uint8))[0], topics)

    def _records(self, data: bytes, records: np.ndarray, topics: Collection[str]) -> Iterator[Batch]:
        for opcode, start, length in records[np.isin(records[:, 0], (SCHEMA, CHANNEL, CHUNK))].tolist():
            if opcode == SCHEMA:
                self._schemas[struct.unpack_from("<H", data, start)[0]] = _text(data, start + 2)[0]
            elif opcode == CHANNEL:
                (channel, schema), topic = struct.unpack_from("<HH", data, start), _text(data, start + 4)[0]
                self._channels[channel], self.types[topic] = topic, self._schemas.get(schema, "")
            else:
                inner = _unchunked(data[start : start + length])
                yield from self._records(inner, _scan(np.frombuffer(inner, np.uint8))[0], topics)
        _, starts, lengths = records[(records[:, 0] == MESSAGE) & (records[:, 2] > 22)].T
        if not len(starts):
            return
        octets = np.frombuffer(data, np.uint8)
        heads = np.lib.stride_tricks.sliding_window_view(octets, 14)[starts].view("<u2,<u4,<i8")[:, 0]
        for channel, topic in self._channels.items():
            if topic in topics and (own := heads["f0"] == channel).any():
                yield from _batches(topic, heads["f2"][own], octets, starts[own] + 22, lengths[own] - 22)

    def _copy_of_database(self, file: BinaryIO, topics: Collection[str]) -> Iterator[Batch]:
        """SQLite would fill up half a page with zeros, and so end a message in them."""
        with tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.truncate(copy.tell() // PAGE * PAGE)
            yield from self._database(Path(copy.name), topics)

    def _database(self, path: Path, topics: Collection[str]) -> Iterator[Batch]:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.execute(
                "PRAGMA writable_schema = ON"
            )  # It then opens a file that is shorter than its header says.
            listed = database.execute("SELECT id, name, type FROM topics").fetchall()
            self.types |= {name: kind for _, name, kind in listed}
            names = {number: name for number, name, _ in listed if name in topics}
            pending: dict[int, list[tuple[int, int, bytes]]] = {number: [] for number in names}

            def flushed(number: int) -> Iterator[Batch]:
                (_, received, blobs), pending[number] = zip(*pending[number], strict=True), []
                return _of_blobs(names[number], np.array(received), list(blobs))

            self._cut = True
            with suppress(sqlite3.DatabaseError):
                marks = ", ".join("?" * len(names))
                query = f"SELECT topic_id, timestamp, data FROM messages NOT INDEXED WHERE topic_id IN ({marks})"
                for row in database.execute(query, list(names)):
                    pending[row[0]].append(row)
                    if len(pending[row[0]]) == ROWS:
                        yield from flushed(row[0])
                pages, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
                self._cut = path.stat().st_size < pages * size and not Path(f"{path}-wal").exists()
            for number in [number for number, rows in pending.items() if rows]:
                yield from flushed(number)
