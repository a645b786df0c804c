#!/usr/bin/env python3
"""Takes the lines that send_files.py queued, and rebuilds each file in FOLDER."""

import argparse
import hashlib
import json
import os
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from queue_client import Queue, Refused, add_options

INCOMING = ".incoming"


@dataclass(frozen=True)
class Transfer:
    name: str
    sent: int
    size: int
    sha256: str


Piece = tuple[int, bytes]


def parse(value: str) -> tuple[Transfer, Piece]:
    item = json.loads(value)
    transfer = Transfer(item["file"], int(item["sent"]), int(item["size"]), str(item["sha256"]))
    name, position, text = transfer.name, int(item["at"]), item["text"].encode()
    if (
        name in ("", ".", "..", INCOMING)
        or len(os.fsencode(name)) > 255
        or set(name) & set("/\\\0")
    ):
        raise ValueError(f"{name!r} is not a plain file name")
    if not 0 <= position <= position + len(text) <= transfer.size < 2**40:
        raise ValueError("the line lies outside its file")
    if not 0 < transfer.sent < 2**64:
        raise ValueError("its time is out of range")
    return transfer, (position, text)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    """A file grows in INCOMING, and takes its name once its checksum holds."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._incoming = path / INCOMING
        self._incoming.mkdir(parents=True, exist_ok=True)
        sync(path)

    def store(self, transfer: Transfer, pieces: list[Piece]) -> None:
        stem = hashlib.sha256(os.fsencode(transfer.name)).hexdigest()
        finished = [int(mark.stem.split("-")[1]) for mark in self._incoming.glob(f"{stem}-*.done")]
        if transfer.sent <= max(finished, default=0):
            return
        partial = self._incoming / f"{stem}-{transfer.sent}.part"
        partial.touch()
        with partial.open("r+b") as file:
            for position, text in pieces:
                file.seek(position)
                file.write(text)
            whole = file.seek(0, os.SEEK_END) == transfer.size
            file.seek(0)
            whole = whole and hashlib.file_digest(file, "sha256").hexdigest() == transfer.sha256
        sync(partial)
        if whole:
            self._finish(transfer, partial, stem)
        sync(self._incoming)

    def _finish(self, transfer: Transfer, partial: Path, stem: str) -> None:
        partial.replace(self._path / transfer.name)
        sync(self._path)
        # The mark keeps repeats, and lines of an older version, from starting the file again.
        partial.with_suffix(".done").touch()
        for other in self._incoming.glob(f"{stem}-*"):
            if int(other.stem.split("-")[1]) < transfer.sent:
                other.unlink()
        print(f"received {transfer.name!r}", file=sys.stderr)


def settle(queue: Queue, action: str, leases: list[str]) -> None:
    try:
        queue.call(action, {"leases": leases})
    except Refused as refusal:
        # With a lease that has run out, the items come again.
        if refusal.status != 409:
            raise


def handle(queue: Queue, folder: Folder, items: list[dict[str, Any]]) -> bool:
    """Returns whether all the items were lines of files."""
    pieces: dict[Transfer, list[Piece]] = defaultdict(list)
    leases: dict[Transfer, list[str]] = defaultdict(list)
    for item in items:
        try:
            transfer, piece = parse(item["value"])
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            print(f"item {item['id']} goes to the dead letters: {error!r}", file=sys.stderr)
            settle(queue, "reject", [item["lease"]])
            continue
        pieces[transfer].append(piece)
        leases[transfer].append(item["lease"])
    failure = None
    for transfer, its_pieces in pieces.items():
        try:
            folder.store(transfer, its_pieces)
            settle(queue, "ack", leases[transfer])
        except OSError as error:
            settle(queue, "release", leases[transfer])
            failure = error
    if failure:
        raise failure
    return sum(map(len, leases.values())) == len(items)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--lease-ms", type=int, default=30_000, help="default: %(default)s")
    parser.add_argument("--until-empty", action="store_true", help="stop when no item is left")
    add_options(parser)
    options = parser.parse_args()
    queue, folder = Queue(options), Folder(options.folder)
    # A line must not become a dead letter because this program failed or was killed.
    queue.call("", {"max_tries": 1_000_000}, "PUT")
    status = 0
    wait_ms = 200 if options.until_empty else 20_000
    while True:
        take = {"count": 1000, "lease_ms": options.lease_ms, "wait_ms": wait_ms}
        if items := queue.call("take", take)["items"]:
            status |= not handle(queue, folder, items)
        elif options.until_empty:
            counts = queue.call("")
            if counts["ready"] + counts["leased"] == 0:
                return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        pass
    except (OSError, Refused) as failure:
        sys.exit(str(failure))
