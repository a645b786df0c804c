# The module takes its signatures and docstrings from here, by way of make_help.py.
# So do the calls of aio.Admin and aio.QueueClient, by way of make_aio.py.

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

from typing_extensions import Buffer, Self, Unpack

__version__: str

_Time: TypeAlias = float | timedelta
_Partitions: TypeAlias = list[tuple[str, int]]
_ItemState: TypeAlias = Literal["waiting", "leased", "delayed"]
_Leases: TypeAlias = QueueItem | str | Iterable[QueueItem | str]
_Bytes: TypeAlias = Buffer | str
_Headers: TypeAlias = Mapping[str, _Bytes | None] | Sequence[tuple[_Bytes, _Bytes | None]]
_Path: TypeAlias = str | PathLike[str]
_Place: TypeAlias = Literal["start", "end"] | int | datetime
_Durability: TypeAlias = Literal["durable", "buffered"]
_Right: TypeAlias = Literal["read", "write", "manage", "monitor"]
_Compression: TypeAlias = Literal["none", "lz4", "zstd"]

class _ClientOptions(TypedDict, total=False):
    reconnect_timeout: _Time
    visibility_timeout: _Time
    mount: _Path
    access: Literal["direct", "relayed"]
    token: str
    token_file: _Path
    tls: bool
    tls_ca: _Path
    name: str
    host: str

class _WriterOptions(TypedDict, total=False):
    partitions: int
    durability: _Durability
    flush_bytes: int
    flush_interval: _Time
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
    ack_interval: _Time
    read_ahead_bytes: int
    skip_damage: bool
    spin: bool
    on_assignment: Callable[[_Partitions, _Partitions], object]

class _TopicSettings(TypedDict, total=False):
    partitions: int
    durability: _Durability
    segment_bytes: int
    retain_bytes: int
    retain_age: _Time
    retain_until_acked: bool
    compression: _Compression
    compact: bool
    tombstone_age: _Time
    cold_after: _Time
    compact_after: _Time

class _BrokerOptions(TypedDict, total=False):
    auto_create: bool
    max_bytes: int
    cold_store: str
    cold_cache_bytes: int
    adopt_cold_store: bool
    topic_defaults: _TopicSettings

class _RecordFields(TypedDict, total=False):
    key: _Bytes | None
    headers: _Headers | None
    timestamp_ns: int | None
    partition: int | None

def _drop_all() -> None: ...

class _Closing:
    def close(self, timeout: _Time | None = None) -> None:
        """Raises UnavailableError if the broker has not answered within `timeout`."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None:
        """Closes it."""

class _Client(_Closing):
    def __init__(
        self, broker: str | Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        """Connects to "HOST:PORT", to a Broker, or with None to RUNNEL_BROKER or 127.0.0.1:7450.

        Several addresses, with commas between them, stand for a broker and its standbys. Times
        are seconds or timedeltas. `name` is what operators see this client as.
        """

class Broker(_Closing):
    """A broker inside this process. Closing it first closes the clients that were given it."""

    def __init__(
        self,
        data_directory: _Path | None = None,
        listen: str = "127.0.0.1:0",
        **options: Unpack[_BrokerOptions],
    ) -> None:
        """With no directory, its data is in memory and goes with it."""
    @property
    def address(self) -> str:
        """HOST:PORT, with the port that was picked."""

class Producer(_Client):
    """A connection for writing, which its writers share. Threads may share it."""

    @property
    def access(self) -> Literal["direct", "relayed"]:
        """Whether it writes the files itself, or through the broker."""
    def writer(self, topic: str, **options: Unpack[_WriterOptions]) -> Writer:
        """Makes the topic if it is missing, unless the broker makes none on first use."""
    def atomic_writer(
        self, topics: Sequence[str], **options: Unpack[_WriterOptions]
    ) -> AtomicWriter:
        """Opens a writer whose commits cover all these topics at once."""
    def publish(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> tuple[int, int]:
        """Returns the partition and the offset once the record is committed."""

class Writer(_Closing):
    """Appends records to one topic. Threads may share it. Closing commits."""

    def write(self, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None:
        """Takes a record, and waits only if the buffer is full. With a key, None is a tombstone."""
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
    def write_table(self, table: object) -> None:
        """A record for each row of a Batch, or of a table of pyarrow, Polars, pandas or DuckDB.

        It needs the column `value`, and may have `key`, `timestamp`, `headers` and `partition`.
        `topic` and `offset` are passed over. It fails as write_batch does.
        """
    def commit(self, timeout: _Time | None = None) -> bool:
        """Waits until all that was written is committed. Returns False on a time-out."""
    @property
    def committed_records(self) -> int:
        """How many are committed so far. It can be read after close() too."""
    def _write_if_room(self, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> bool: ...
    def _begin_commit(self, mailbox: _Mailbox, ticket: int, /) -> None: ...

class AtomicWriter(_Closing):
    """Commits records, a group's position and bookmarks together. Closing drops the uncommitted."""

    def write(self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None:
        """Adds a record to the next commit, which holds at most 128 MiB."""
    def commit(self, reader: Reader | None = None) -> None:
        """Commits the records, together with all that `reader` has handed out."""
    def abort(self) -> None:
        """Drops all that was written since the last commit."""
    def bookmark(self, name: str) -> bytes | None:
        """Asks the broker for a place in a source, as the last commit that set it left it."""
    def set_bookmark(self, name: str, value: _Bytes) -> None:
        """Sets it with the next commit. The writer must have one topic.

        That commit raises ConflictError if another writer has moved the bookmark meanwhile.
        """
    def _begin_commit(self, mailbox: _Mailbox, ticket: int, reader: Reader | None, /) -> None: ...
    def _end_commit(self) -> None: ...

class Consumer(_Client):
    """Opens readers, each of which has a connection of its own."""

    def reader(self, *topics: str, **options: Unpack[_ReaderOptions]) -> Reader:
        """Takes topics that exist, and patterns.

        `on_assignment(gained, lost)` runs inside a read when the reader's partitions have changed.
        """

class Reader(_Closing):
    """Gives records, each partition's in order. One thread at a time may read from it."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Record:
        """Waits for the next record, or for the end of the stream."""
    def poll(self, timeout: _Time | None = None, max_records: int = 16384) -> Batch:
        """The records that are ready. It is empty on a time-out, and at the end."""
    @property
    def ended(self) -> bool:
        """Whether the stream is over."""
    @property
    def caught_up(self) -> bool:
        """Whether it has handed out all that there was when it subscribed."""
    @property
    def assignment(self) -> _Partitions:
        """The topic and the index of each partition that it has now."""
    def ack(self, record: Record | None = None, timeout: _Time | None = None) -> None:
        """Stores the group's position after `record`, or after all that was handed out."""
    def rewind(self) -> None:
        """Goes back to the group's stored positions."""
    def subscribe(self, topic: str, start: _Place | None = None) -> None:
        """Adds a topic or a pattern."""
    def unsubscribe(self, topic: str) -> None:
        """Takes back a topic or a pattern."""
    def seek(
        self, topic: str, to: _Place, partition: int | None = None, event_time: bool = False
    ) -> None:
        """Moves in one partition, or in all of the topic's that it has."""
    def pause(self, topic: str, partition: int | None = None) -> None:
        """Holds back one partition or the whole topic. A group member keeps what it has paused."""
    def resume(self, topic: str, partition: int | None = None) -> None:
        """Takes back a pause()."""
    def fileno(self) -> int:
        """When it is readable, call poll(0) until that is empty."""
    def _next_if_ready(self) -> Record | None: ...
    def _begin_ack(self, mailbox: _Mailbox, ticket: int, record: Record | None) -> None: ...

class Record:
    """A record that was read. It owns its bytes, and can be pickled."""

    @property
    def value(self) -> bytes | None:
        """None for a tombstone."""
    @property
    def key(self) -> bytes | None:
        """None if it has none."""
    @property
    def headers(self) -> tuple[tuple[bytes, bytes | None], ...]:
        """Names and values, in the order written."""
    @property
    def timestamp_ns(self) -> int:
        """Its event time, or else when it was written, in nanoseconds since 1970."""
    @property
    def topic(self) -> str:
        """The topic's name."""
    @property
    def partition(self) -> int:
        """The partition's index."""
    @property
    def offset(self) -> int:
        """Its place in the partition."""
    @property
    def id(self) -> str:
        """A UUID, which is the same on every read."""

class Batch:
    """Records from one poll. pyarrow, Polars, pandas and DuckDB take it as a table.

    The columns are topic, partition, offset, timestamp, key, value and headers. Each that is
    taken from it owns its memory.
    """

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Record]: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def values(self) -> tuple[bytes, memoryview]:
        """The values end to end, and their len + 1 bounds as 64-bit integers."""
    def keys(self) -> tuple[bytes, memoryview]:
        """The same for keys, where an absent one is empty."""
    def tombstones(self) -> memoryview:
        """1 for each record that has no value, and 0 for the others."""
    def offsets(self) -> memoryview:
        """Each record's offset, as 64-bit integers."""
    def partitions(self) -> memoryview:
        """Each record's partition, as 64-bit integers."""
    def timestamps_ns(self) -> memoryview:
        """Each record's time in nanoseconds since 1970, as 64-bit integers."""

class PartitionInfo:
    """The offsets of one partition."""

    @property
    def index(self) -> int:
        """It counts from 0."""
    @property
    def first_offset(self) -> int:
        """The oldest that is still stored."""
    @property
    def end_offset(self) -> int:
        """The one that the next record will get."""

class TopicInfo:
    """A topic's settings and size."""

    @property
    def name(self) -> str:
        """Levels with / between them."""
    @property
    def id(self) -> str:
        """A UUID. A topic that is made again gets another."""
    @property
    def durability(self) -> _Durability:
        """Whether a commit waits for the disk."""
    @property
    def segment_bytes(self) -> int:
        """The size at which a writer starts a new file."""
    @property
    def retain_bytes(self) -> int:
        """Older records go once this many bytes of newer ones are stored. 0 is off."""
    @property
    def retain_age(self) -> float:
        """Records go so many seconds after their commit. 0 is off."""
    @property
    def retain_until_acked(self) -> bool:
        """Records go once every group has acked them."""
    @property
    def compression(self) -> _Compression:
        """The codec for new batches."""
    @property
    def compact(self) -> bool:
        """Whether only the latest record of each key is kept."""
    @property
    def tombstone_age(self) -> float:
        """For how many seconds compaction leaves a tombstone."""
    @property
    def cold_after(self) -> float:
        """After how many seconds records move to the cold store. 0 is never."""
    @property
    def compact_after(self) -> float:
        """For how many seconds compaction leaves a record alone."""
    @property
    def partitions(self) -> list[PartitionInfo]:
        """In the order of their indexes."""
    @property
    def records(self) -> int:
        """How many records are stored, tombstones included."""
    @property
    def bytes(self) -> int:
        """The size of the stored batches."""
    @property
    def cold_bytes(self) -> int:
        """The part of that which is in the cold store."""
    @property
    def open_writers(self) -> int:
        """How many writers have not closed."""

class GroupPartition:
    """Where a group is in one partition."""

    @property
    def topic(self) -> str:
        """The topic's name."""
    @property
    def partition(self) -> int:
        """The partition's index."""
    @property
    def position(self) -> int | None:
        """The next offset that the group will read. None, with no lag, until it has one."""
    @property
    def end_offset(self) -> int:
        """The offset that the next record will get."""
    @property
    def lag(self) -> int:
        """How many stored records lie ahead of the position."""
    @property
    def lag_seconds(self) -> float:
        """How long ago the first of those was committed."""
    @property
    def member(self) -> str | None:
        """The id of the member that holds it."""
    @property
    def missed(self) -> int:
        """How many records were deleted before the group had acked them."""

class GroupMember:
    """A reader in a group."""

    @property
    def id(self) -> str:
        """What evict_member() takes."""
    @property
    def name(self) -> str:
        """Its client's name."""
    @property
    def host(self) -> str:
        """The host that it says it runs on."""
    @property
    def pid(self) -> int:
        """Its process on that host."""
    @property
    def user(self) -> str:
        """Whose token it has."""
    @property
    def seconds_since_ack(self) -> float:
        """Since it last moved a position, or else since it joined."""

class GroupInfo:
    """A group's members and lag."""

    @property
    def name(self) -> str:
        """The group's name."""
    @property
    def members(self) -> int:
        """How many it has."""
    @property
    def readers(self) -> list[GroupMember]:
        """The members, apart from Kafka's consumers."""
    @property
    def lag(self) -> int:
        """In records, over all its partitions."""
    @property
    def lag_seconds(self) -> float:
        """That of the partition that is furthest behind."""
    @property
    def missed(self) -> int:
        """How many records were deleted before it had acked them."""
    @property
    def partitions(self) -> list[GroupPartition]:
        """By topic, and then by index."""

class Permission:
    """One right of a user."""

    @property
    def right(self) -> _Right:
        """What it allows."""
    @property
    def topic(self) -> str | None:
        """The pattern, if it is for topics."""
    @property
    def group(self) -> str | None:
        """The pattern, if it is for groups."""

class UserInfo:
    """A user's rights and limits."""

    @property
    def name(self) -> str:
        """The user's name."""
    @property
    def permissions(self) -> list[Permission]:
        """All else is denied."""
    @property
    def max_connections(self) -> int:
        """0 is no limit."""
    @property
    def max_bytes_per_second(self) -> int:
        """0 is no limit."""
    @property
    def old_tokens_until(self) -> datetime | None:
        """When the last token from before a rotation ends."""

class Admin(_Client):
    """Manages topics, groups and users. A change is durable when its call returns."""

    def create_topic(self, name: str, **settings: Unpack[_TopicSettings]) -> TopicInfo:
        """Succeeds for a topic that exists, unless the settings contradict it."""
    def alter_topic(self, name: str, **settings: Unpack[_TopicSettings]) -> TopicInfo:
        """Changes any setting but the durability. Partitions can only be added."""
    def list_topics(self) -> list[TopicInfo]:
        """In the order of their names."""
    def describe_topic(self, name: str) -> TopicInfo:
        """Raises NotFoundError if there is none."""
    def console_link(self) -> str:
        """A link that signs one browser in to the console, as this client's user."""
    def compact_topic(self, name: str) -> TopicInfo:
        """Merges small files, compacts by key if that is on, and returns when that is done."""
    def clean_topic(self, name: str) -> None:
        """Removes every record. Offsets carry on, and groups stay."""
    def delete_topic(self, name: str) -> None:
        """Removes the topic, and the groups' positions in it."""
    def list_groups(self) -> list[GroupInfo]:
        """In the order of their names."""
    def describe_group(self, name: str) -> GroupInfo:
        """Raises NotFoundError if there is none."""
    def reset_group(
        self,
        name: str,
        to: _Place = "start",
        topic: str | None = None,
        partition: int | None = None,
        event_time: bool = False,
    ) -> GroupInfo:
        """Moves the positions of a group that has no members."""
    def delete_group(self, name: str) -> None:
        """Removes a group that has no members."""
    def evict_member(self, group: str, member: str) -> None:
        """Takes a member's id or name. Its partitions go to the others, and it gets FencedError."""
    def forget_topic(self, group: str, topic: str) -> None:
        """Drops the group's positions in a topic that none of its members reads."""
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
    def list_users(self) -> list[UserInfo]:
        """In the order of their names."""
    def describe_user(self, name: str) -> UserInfo:
        """A user may describe itself."""
    def rotate_token(self, name: str, overlap: _Time = 3600.0) -> str:
        """Returns a new token. All earlier ones end within `overlap`."""
    def grant(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> UserInfo:
        """Gives a right on patterns. With none, `monitor` is for all topics and groups."""
    def revoke(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> UserInfo:
        """With no pattern, all of that right goes."""
    def delete_user(self, name: str) -> None:
        """Its connections are closed."""

class QueueItem:
    """An item on lease."""

    @property
    def id(self) -> int:
        """Its number in the queue."""
    @property
    def lease(self) -> str:
        """It stands for the item in ack() and the like, also in another process."""
    @property
    def tries(self) -> int:
        """1 the first time."""
    @property
    def value(self) -> bytes | None:
        """None only if a tombstone was written to the queue's topic."""
    @property
    def key(self) -> bytes | None:
        """None if it has none."""
    @property
    def headers(self) -> tuple[tuple[bytes, bytes | None], ...]:
        """Names and values, in the order given."""

class ListedItem:
    """An item that is not done. Its record is at offset `id` of the queue's topic."""

    @property
    def id(self) -> int:
        """Its number in the queue."""
    @property
    def state(self) -> _ItemState:
        """Whether it waits for a taker, for the end of its lease, or for that of its delay."""
    @property
    def tries(self) -> int:
        """How often it has been handed out."""
    @property
    def until(self) -> datetime | None:
        """When its lease or its delay ends."""

class QueueInfo:
    """A queue's counts and settings."""

    @property
    def name(self) -> str:
        """The queue's name."""
    @property
    def ready(self) -> int:
        """How many items wait for a taker."""
    @property
    def leased(self) -> int:
        """How many are being worked on."""
    @property
    def delayed(self) -> int:
        """How many wait for their delay or back-off to end."""
    @property
    def dead(self) -> int:
        """How many dead letters are stored."""
    @property
    def max_tries(self) -> int:
        """After so many an item is a dead letter."""
    @property
    def backoff(self) -> float:
        """The wait in seconds after a first try. It doubles with each further one."""
    @property
    def max_backoff(self) -> float:
        """The longest such wait."""

class QueueClient(_Client):
    """Works with queues. Threads may share it. A change is durable when its call returns."""

    def add(
        self,
        queue: str,
        value: _Bytes,
        *,
        key: _Bytes | None = None,
        headers: _Headers | None = None,
        delay: _Time | None = None,
        dedup_id: str | None = None,
    ) -> int:
        """Makes a missing queue, and returns the item's id.

        For an hour, another item with the same `dedup_id` is not added, and gets this one's id.
        """
    def add_many(
        self,
        queue: str,
        values: Iterable[_Bytes],
        *,
        delay: _Time | None = None,
        dedup_ids: Sequence[str] | None = None,
    ) -> list[int]:
        """The same for up to 10,000 values and 8 MiB."""
    def take(
        self, queue: str, count: int = 1, *, lease: _Time = 30.0, wait: _Time | None = 0
    ) -> list[QueueItem]:
        """Leases up to `count` items, after waiting for the first. None waits for ever.

        Raises NotFoundError if there is no such queue by then. If Ctrl-C or close() ends it, no
        item loses a try.
        """
    def ack(self, queue: str, items: _Leases) -> None:
        """Raises ItemDoneError if they are done already, and ConflictError if a lease is over."""
    def release(self, queue: str, items: _Leases, delay: _Time | None = None) -> None:
        """Gives them back for another try. With no delay, the queue's back-off applies."""
    def reject(self, queue: str, items: _Leases, reason: str = "") -> None:
        """Makes them dead letters, which keep the reason in a header."""
    def extend(self, queue: str, items: _Leases, lease: _Time) -> None:
        """Their leases then run for this long from now."""
    def create(
        self,
        queue: str,
        *,
        max_tries: int | None = None,
        backoff: _Time | None = None,
        max_backoff: _Time | None = None,
    ) -> QueueInfo:
        """Makes the queue if it is missing, and gives it these settings."""
    def describe(self, queue: str) -> QueueInfo:
        """Raises NotFoundError if there is none."""
    def items(
        self, queue: str, state: _ItemState | None = None, count: int = 1000
    ) -> list[ListedItem]:
        """Lists up to `count` items that are not done, and takes none."""
    def names(self) -> list[str]:
        """Those of all queues, in order."""
    def redrive(self, queue: str, count: int | None = None) -> int:
        """Moves the oldest dead letters back into the queue, and returns how many that were."""
    def delete(self, queue: str) -> None:
        """Its dead letters stay."""
    def _begin_take(
        self,
        mailbox: _Mailbox,
        ticket: int,
        queue: str,
        count: int,
        lease: _Time,
        wait: _Time | None,
    ) -> _Take: ...

class _Take:
    def get(self) -> list[QueueItem]: ...
    def cancel(self) -> None: ...

class _Mailbox:
    def fileno(self) -> int: ...
    def collect(self) -> list[tuple[int, Exception | tuple[int, int]]]: ...

class _Publisher(_Closing):
    def __init__(self, producer: Producer, /) -> None: ...
    def begin(
        self,
        mailbox: _Mailbox,
        ticket: int,
        topic: str,
        value: _Bytes | None,
        **fields: Unpack[_RecordFields],
    ) -> None: ...
