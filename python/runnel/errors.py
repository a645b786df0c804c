"""Runnel's exceptions, by kind."""


class RunnelError(Exception):
    """The base of all that Runnel raises."""

    outcome_unknown: bool = False
    """Whether the call may have taken effect, or may still."""
    records_taken: int = 0
    """How many of its first records a `write_batch` or a `write_table` had handed to the writer."""


class InvalidArgumentError(RunnelError, ValueError):
    """A name, an option, a partition or an offset makes no sense."""


class NotFoundError(RunnelError, LookupError):
    """The topic, queue, group or user does not exist, or was deleted."""


class ConflictError(RunnelError):
    """The call contradicts what exists, or who is using it."""


class ItemDoneError(ConflictError):
    """The queue's item was acked before, or is a dead letter."""


class LimitError(RunnelError):
    """A size or a count is past its limit."""


class UnavailableError(RunnelError, ConnectionError):
    """The broker cannot be reached, or has not answered in the time given."""


class AccessDeniedError(RunnelError, PermissionError):
    """A right is missing, or the token, mount, certificate or a file's permissions are wrong."""


class StorageError(RunnelError, OSError):
    """The disk has failed or is full, or the cold store cannot be read."""


class DamagedError(RunnelError):
    """Stored data does not match its checksum."""


class RecordsMissedError(RunnelError):
    """Some offsets are gone. The next read carries on after them."""


class EvictedError(RunnelError):
    """Another member of the group has taken over."""


class FencedError(RunnelError):
    """Another writer has taken the topic over, or an operator has evicted this reader."""


class ClosedError(RunnelError):
    """The object was closed."""


class ForkError(RunnelError):
    """The object was made in the parent of this process."""
