from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

from typing_extensions import Buffer, Self, Unpack

_Bytes: TypeAlias = Buffer | str
_Headers: TypeAlias = Mapping[str, _Bytes | None] | Sequence[tuple[_Bytes, _Bytes | None]]
_Path: TypeAlias = str | PathLike[str]
_Place: TypeAlias = Literal["start", "end"] | int | datetime
_Durability: TypeAlias = Literal["durable", "buffered"]
_Right: TypeAlias = Literal["read", "write", "manage", "monitor"]
_Compression: TypeAlias = Literal["none", "lz4", "zstd"]

class _ClientOptions(TypedDict, total=False):
    reconnect_timeout: float
    visibility_timeout: float
    mount: _Path
    access: Literal["direct", "relayed"]
    token: str
    token_file: _Path
    tls: bool
    tls_ca: _Path

class _WriterOptions(TypedDict, total=False):
    partitions: int
    durability: _Durability
    flush_bytes: int
    flush_interval: float
    segment_bytes: int
    buffer_bytes: int
    partitioner: Literal["murmur2", "java-hashcode"]
    exclusive: bool
    take_over: bool

class _ReaderOptions(TypedDict, total=False):
    group: str
    subscriber: str
    start: _Place
    end: _Place
    event_time: bool
    until: Literal["current_end", "writers_closed", "never"]
    partitions: Sequence[int]
    ack: Literal["automatic", "manual"]
    ack_interval: float
    read_ahead_bytes: int
    skip_damage: bool
    spin: bool

class _TopicSettings(TypedDict, total=False):
    partitions: int
    durability: _Durability
    segment_bytes: int
    retain_bytes: int
    retain_age: float
    retain_until_acked: bool
    compression: _Compression
    compact: bool
    tombstone_age: float

class _BrokerOptions(TypedDict, total=False):
    auto_create: bool
    max_bytes: int
    topic_defaults: _TopicSettings

class _RecordFields(TypedDict, total=False):
    key: _Bytes | None
    headers: _Headers | None
    timestamp_ns: int | None
    partition: int | None

def _drop_all() -> None: ...

class _Closing:
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class Broker(_Closing):
    """A broker inside this process. With no directory, its data is in memory and goes with it."""

    def __init__(
        self,
        data_directory: _Path | None = None,
        listen: str = "127.0.0.1:0",
        **options: Unpack[_BrokerOptions],
    ) -> None: ...
    @property
    def address(self) -> str: ...

class Producer(_Closing):
    def __init__(
        self, broker: str | Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None: ...
    @property
    def access(self) -> Literal["direct", "relayed"]: ...
    def writer(self, topic: str, **options: Unpack[_WriterOptions]) -> Writer:
        """Makes the topic if it is missing, unless the broker makes none on first use."""
    def atomic_writer(
        self, topics: Sequence[str], **options: Unpack[_WriterOptions]
    ) -> AtomicWriter: ...
    def publish(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> tuple[int, int]:
        """Returns the partition and the offset once the record is committed."""

class Writer(_Closing):
    """Threads may share it. Closing commits."""

    def write(self, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None: ...
    def write_batch(
        self,
        values: Buffer,
        offsets: Buffer | None = None,
        *,
        keys: Buffer | None = None,
        key_offsets: Buffer | None = None,
        partition: int | None = None,
    ) -> None:
        """A record for each row of `values`, or for each span between two `offsets`.

        If it fails or is interrupted part of the way, the exception has `records_taken`.
        """
    def commit(self, timeout: float | None = None) -> bool:
        """Returns False on a time-out, and the records are then still pending."""
    @property
    def committed_records(self) -> int: ...

class AtomicWriter(_Closing):
    """Closing drops what is not committed."""

    def write(self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None: ...
    def commit(self, reader: Reader | None = None) -> None:
        """Commits the records, together with all that `reader` has handed out."""
    def abort(self) -> None: ...

class Consumer(_Closing):
    def __init__(
        self, broker: str | Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None: ...
    def reader(self, *topics: str, **options: Unpack[_ReaderOptions]) -> Reader:
        """Takes topics that exist, and patterns."""

class Reader(_Closing):
    def __iter__(self) -> Self: ...
    def __next__(self) -> Record: ...
    def poll(self, timeout: float | None = None, max_records: int = 16384) -> Batch:
        """It is empty on a time-out, and at the end."""
    @property
    def ended(self) -> bool: ...
    @property
    def caught_up(self) -> bool:
        """Whether it has handed out all that there was when it subscribed."""
    @property
    def assignment(self) -> list[tuple[str, int]]: ...
    def ack(self, record: Record | None = None) -> None: ...
    def rewind(self) -> None: ...
    def subscribe(self, topic: str, start: _Place | None = None) -> None: ...
    def unsubscribe(self, topic: str) -> None: ...
    def seek(
        self, topic: str, to: _Place, partition: int | None = None, event_time: bool = False
    ) -> None: ...
    def pause(self, topic: str, partition: int | None = None) -> None: ...
    def resume(self, topic: str, partition: int | None = None) -> None: ...
    def fileno(self) -> int:
        """When it is readable, call poll(0) until that is empty."""

class Record:
    @property
    def value(self) -> bytes | None:
        """None for a tombstone."""
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> tuple[tuple[bytes, bytes | None], ...]: ...
    @property
    def timestamp_ns(self) -> int: ...
    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def id(self) -> str: ...

class Batch:
    """Each column owns its memory."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Record]: ...
    def values(self) -> tuple[bytes, memoryview]:
        """The values end to end, and their len + 1 bounds as 64-bit integers."""
    def keys(self) -> tuple[bytes, memoryview]:
        """The same for keys, where an absent one is empty."""
    def tombstones(self) -> memoryview:
        """1 for each record that has no value, and 0 for the others."""
    def offsets(self) -> memoryview: ...
    def partitions(self) -> memoryview: ...
    def timestamps_ns(self) -> memoryview: ...

class PartitionInfo:
    index: int
    first_offset: int
    end_offset: int

class TopicInfo:
    name: str
    id: str
    durability: _Durability
    segment_bytes: int
    retain_bytes: int
    retain_age: float
    retain_until_acked: bool
    compression: _Compression
    compact: bool
    tombstone_age: float
    partitions: list[PartitionInfo]
    records: int
    bytes: int
    open_writers: int

class GroupPartition:
    topic: str
    partition: int
    position: int
    end_offset: int
    lag: int
    missed: int

class GroupInfo:
    name: str
    members: int
    lag: int
    missed: int
    partitions: list[GroupPartition]

class Permission:
    right: _Right
    topic: str | None
    group: str | None

class UserInfo:
    name: str
    permissions: list[Permission]
    max_connections: int
    max_bytes_per_second: int
    old_tokens_until: datetime | None

class Admin(_Closing):
    def __init__(
        self, broker: str | Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None: ...
    def create_topic(self, name: str, **settings: Unpack[_TopicSettings]) -> TopicInfo: ...
    def alter_topic(self, name: str, **settings: Unpack[_TopicSettings]) -> TopicInfo: ...
    def list_topics(self) -> list[TopicInfo]: ...
    def describe_topic(self, name: str) -> TopicInfo: ...
    def compact_topic(self, name: str) -> TopicInfo: ...
    def clean_topic(self, name: str) -> None: ...
    def delete_topic(self, name: str) -> None: ...
    def list_groups(self) -> list[GroupInfo]: ...
    def describe_group(self, name: str) -> GroupInfo: ...
    def reset_group(
        self,
        name: str,
        to: _Place = "start",
        topic: str | None = None,
        partition: int | None = None,
        event_time: bool = False,
    ) -> GroupInfo: ...
    def delete_group(self, name: str) -> None: ...
    def create_user(
        self,
        name: str,
        *,
        max_connections: int | None = None,
        max_bytes_per_second: int | None = None,
    ) -> str:
        """Returns its token, which cannot be had again."""
    def alter_user(
        self,
        name: str,
        *,
        max_connections: int | None = None,
        max_bytes_per_second: int | None = None,
    ) -> UserInfo:
        """0 is no limit."""
    def list_users(self) -> list[UserInfo]: ...
    def describe_user(self, name: str) -> UserInfo: ...
    def rotate_token(self, name: str, overlap: float = 3600.0) -> str:
        """Returns a new token. All earlier ones end within `overlap` seconds."""
    def grant(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> UserInfo: ...
    def revoke(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> UserInfo:
        """With no pattern, all of that right goes."""
    def delete_user(self, name: str) -> None: ...
