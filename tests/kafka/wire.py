"""Kafka's requests by hand, for what no client would send."""

import socket
import struct

from brokers import split
from harness import PATIENCE_SECONDS

CRC_TABLE = list(range(256))
for _ in range(8):
    CRC_TABLE = [entry >> 1 ^ (0x82F63B78 if entry & 1 else 0) for entry in CRC_TABLE]


def short(number):
    return struct.pack(">h", number)


def long(number):
    return struct.pack(">q", number)


def encode(*fields):
    """An int has 32 bits, and bytes go as they are."""
    return b"".join(map(encode_field, fields))


def encode_field(field):
    match field:
        case int():
            return struct.pack(">i", field)
        case str():
            return short(len(field)) + field.encode()
        case list():
            return encode(len(field), *field)
        case tuple():
            return encode(*field)
    return field


def sized(content):
    return encode(len(content), content)


def code_at(answer, place):
    return struct.unpack_from(">h", answer, place)[0]


class Connection:
    def __init__(self, broker):
        self.socket = socket.create_connection(split(broker.address), PATIENCE_SECONDS)
        self.answers = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.answers.close()
        self.socket.close()

    def send(self, key, version, *fields):
        self.socket.sendall(sized(encode(short(key), short(version), 7, "test", *fields)))

    def receive(self):
        """What follows the answer's number, or None if the broker has hung up."""
        try:
            size = self.answers.read(4)
        except ConnectionResetError:
            return None
        return self.answers.read(int.from_bytes(size))[4:] if size else None

    def ask(self, key, version, *fields):
        self.send(key, version, *fields)
        return self.receive()

    def sign_in(self, user, token):
        assert code_at(self.ask(17, 1, "PLAIN"), 0) == 0
        return code_at(self.ask(36, 0, sized(f"\0{user}\0{token}".encode())), 0)

    def served_keys(self):
        return {key for key, _, _ in struct.iter_unpack(">hhh", self.ask(18, 0)[6:])}


def fetch(topic, offset, wait_ms=0):
    """The fields of a Fetch of version 4."""
    return (-1, wait_ms, 1, 1 << 20, b"\0", [(topic, [(0, long(offset), 1 << 20)])])


def crc32c(content):
    value = 0xFFFFFFFF
    for byte in content:
        value = CRC_TABLE[(value ^ byte) & 255] ^ value >> 8
    return value ^ 0xFFFFFFFF


def batch_of(records, codec=0, producer=-1, sequence=-1):
    """A batch that says that it has one record."""
    checked = encode(
        short(codec), 0, long(1), long(1), long(producer), short(0), sequence, 1, records
    )
    return encode(long(0), sized(encode(-1, b"\2", crc32c(checked).to_bytes(4), checked)))


def idempotent_batch(digit):
    return batch_of(b"\x0e\0\0\0\1\2%d\0" % digit, producer=1, sequence=digit)


def subscription(*topics, user_data=b""):
    return encode(short(0), list(topics), sized(user_data))


def assignment(*topics):
    """Partition 0 of each."""
    return encode(short(0), [(topic, [0]) for topic in topics], sized(b""))


class Member:
    """A member of group g that sends no heartbeat unless it is told to."""

    def __init__(self, connection, metadata, instance=None, assignor="range", session_ms=600_000):
        self.connection, self.id, self.generation = connection, "", -1
        self.instance = instance or short(-1)
        self.offer = ("consumer", [(assignor, sized(metadata))])
        self.session_ms = session_ms

    def begin_join(self):
        self.id = self.id or self.take_id()
        self.send_join()

    def send_join(self):
        self.connection.send(
            11, 5, "g", self.session_ms, 600_000, self.id, self.instance, self.offer
        )

    def take_id(self):
        if isinstance(self.instance, str):
            return ""
        self.send_join()
        self.end_join()
        return self.id

    def end_join(self):
        """Returns the rest of the answer, in which a leader has all subscriptions."""
        answer = self.connection.receive()
        (self.generation,) = struct.unpack_from(">i", answer, 6)
        rest = answer[10:]
        for _ in ("protocol", "leader", "member"):
            end = 2 + code_at(rest, 0)
            self.id, rest = rest[2:end].decode(), rest[end:]
        return rest

    def join(self):
        self.begin_join()
        return self.end_join()

    def sync(self, *assignments):
        shares = [(member.id, sized(share)) for member, share in assignments]
        return self.connection.ask(14, 0, "g", self.generation, self.id, shares)

    def heartbeat(self):
        return code_at(self.connection.ask(12, 0, "g", self.generation, self.id), 0)

    def commit(self, topic, offset):
        offsets = [(topic, [(0, long(offset), "")])]
        return code_at(
            self.connection.ask(8, 2, "g", self.generation, self.id, long(-1), offsets), -2
        )

    def leave(self):
        return code_at(self.connection.ask(13, 0, "g", self.id), 0)
