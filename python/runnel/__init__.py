"""Runnel, a streaming log whose records bypass the broker."""

from ._native import (
    Admin,
    AtomicWriter,
    Batch,
    Broker,
    Consumer,
    GroupInfo,
    GroupPartition,
    PartitionInfo,
    Producer,
    Reader,
    Record,
    TopicInfo,
    Writer,
)
from ._workers import close_at_end_of_workers as _close_at_end_of_workers
from .errors import (
    AccessDeniedError,
    ClosedError,
    ConflictError,
    DamagedError,
    EvictedError,
    ForkError,
    InvalidArgumentError,
    LimitError,
    NotFoundError,
    RecordsMissedError,
    RunnelError,
    StorageError,
    UnavailableError,
)

__all__ = [
    "AccessDeniedError",
    "Admin",
    "AtomicWriter",
    "Batch",
    "Broker",
    "ClosedError",
    "ConflictError",
    "Consumer",
    "DamagedError",
    "EvictedError",
    "ForkError",
    "GroupInfo",
    "GroupPartition",
    "InvalidArgumentError",
    "LimitError",
    "NotFoundError",
    "PartitionInfo",
    "Producer",
    "Reader",
    "Record",
    "RecordsMissedError",
    "RunnelError",
    "StorageError",
    "TopicInfo",
    "UnavailableError",
    "Writer",
]

_close_at_end_of_workers()
