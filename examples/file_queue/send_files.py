#!/usr/bin/env python3
"""Sends text files to a work queue, an item for each line. receive_files.py rebuilds them."""

import argparse
import hashlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from queue_client import Queue, Refused, add_options

PIECE_CHARACTERS = 100_000
BATCH_BYTES = 1_000_000
BATCH_ITEMS = 1000


def pieces(path: Path) -> Iterator[str]:
    """Each line with its own line end. A very long one comes in parts."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                text = line.decode()
            except UnicodeDecodeError:
                raise ValueError(f"line {number} of {str(path)!r} is not UTF-8") from None
            for start in range(0, len(text), PIECE_CHARACTERS):
                yield text[start : start + PIECE_CHARACTERS]


def items(path: Path) -> Iterator[str]:
    """Each says where it belongs, so their order and repeats do not matter."""
    digest, size = hashlib.sha256(), 0
    for piece in pieces(path):
        digest.update(piece.encode())
        size += len(piece.encode())
    about = {"file": path.name, "sent": time.time_ns(), "size": size, "sha256": digest.hexdigest()}
    position, sent_digest = 0, hashlib.sha256()
    for piece in pieces(path) if size else [""]:
        yield json.dumps({**about, "at": position, "text": piece})
        position += len(piece.encode())
        sent_digest.update(piece.encode())
    if sent_digest.digest() != digest.digest():
        raise ValueError(f"{str(path)!r} changed while it was being sent")


def send(queue: Queue, path: Path) -> None:
    batch: list[dict[str, str]] = []
    batch_bytes = 0
    for item in items(path):
        batch.append({"value": item})
        batch_bytes += len(item)
        if len(batch) == BATCH_ITEMS or batch_bytes >= BATCH_BYTES:
            queue.call("items", {"items": batch})
            batch, batch_bytes = [], 0
    queue.call("items", {"items": batch})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+")
    add_options(parser)
    options = parser.parse_args()
    if len({path.name for path in options.files}) < len(options.files):
        parser.error("two files have the same name, so one copy would replace the other")
    queue = Queue(options)
    status = 0
    for path in options.files:
        try:
            send(queue, path)
            print(f"sent {path.name!r}", file=sys.stderr)
        except (OSError, ValueError) as error:
            print(error, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, Refused) as failure:
        sys.exit(str(failure))
