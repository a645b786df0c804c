"""Runnel for asyncio.

Reading, writing, publishing, committing, acking records and taking items take no thread. The other
calls borrow one from the loop's executor.

The calls on a writer or a reader take effect in the order in which they were started, and so do a
producer's for one topic.

Every call is safe to cancel. A cancelled read has taken no record, a cancelled write has not
written its own, and a cancelled take costs no item a try. Any other call may go on and take effect.
"""

from ._admin import Admin
from ._clients import Opening
from ._queues import QueueClient
from ._reading import Consumer, Reader
from ._writing import AtomicWriter, Producer, Writer

__all__ = [
    "Admin",
    "AtomicWriter",
    "Consumer",
    "Opening",
    "Producer",
    "QueueClient",
    "Reader",
    "Writer",
]
