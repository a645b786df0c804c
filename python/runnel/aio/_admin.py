"""Managing topics, groups and users."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .. import _native
from ._clients import Client
from ._waiting import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._native import _ClientOptions, _Place, _Right, _Time, _TopicSettings

_ALL_CALLS = ["store"]


class Admin(Client[_native.Admin]):
    """As runnel.Admin. It connects when it is first used.

    Its calls run one by one, as they were started, but none waits for a compact_topic().
    """

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.Admin(broker, **options))

    async def _ask(self, call: Callable[[_native.Admin], Result]) -> Result:
        return await self._offload(call, _ALL_CALLS)

    async def create_topic(
        self, name: str, **settings: Unpack[_TopicSettings]
    ) -> _native.TopicInfo:
        """Succeeds for a topic that exists, unless the settings contradict it."""
        return await self._ask(lambda admin: admin.create_topic(name, **settings))

    async def alter_topic(self, name: str, **settings: Unpack[_TopicSettings]) -> _native.TopicInfo:
        """Changes any setting but the durability. Partitions can only be added."""
        return await self._ask(lambda admin: admin.alter_topic(name, **settings))

    async def list_topics(self) -> list[_native.TopicInfo]:
        """In the order of their names."""
        return await self._ask(lambda admin: admin.list_topics())

    async def describe_topic(self, name: str) -> _native.TopicInfo:
        """Raises NotFoundError if there is none."""
        return await self._ask(lambda admin: admin.describe_topic(name))

    async def console_link(self) -> str:
        """A link that signs one browser in to the console, as this client's user."""
        return await self._ask(lambda admin: admin.console_link())

    async def compact_topic(self, name: str) -> _native.TopicInfo:
        """Merges small files, compacts by key if that is on, and returns when that is done."""
        return await self._offload(
            lambda admin: admin.compact_topic(name), _ALL_CALLS, may_be_overtaken=True
        )

    async def clean_topic(self, name: str) -> None:
        """Removes every record. Offsets carry on, and groups stay."""
        await self._ask(lambda admin: admin.clean_topic(name))

    async def delete_topic(self, name: str) -> None:
        """Removes the topic, and the groups' positions in it."""
        await self._ask(lambda admin: admin.delete_topic(name))

    async def list_groups(self) -> list[_native.GroupInfo]:
        """In the order of their names."""
        return await self._ask(lambda admin: admin.list_groups())

    async def describe_group(self, name: str) -> _native.GroupInfo:
        """Raises NotFoundError if there is none."""
        return await self._ask(lambda admin: admin.describe_group(name))

    async def reset_group(
        self,
        name: str,
        to: _Place = "start",
        topic: str | None = None,
        partition: int | None = None,
        event_time: bool = False,
    ) -> _native.GroupInfo:
        """Moves the positions of a group that has no members."""
        return await self._ask(
            lambda admin: admin.reset_group(name, to, topic, partition, event_time)
        )

    async def delete_group(self, name: str) -> None:
        """Removes a group that has no members."""
        await self._ask(lambda admin: admin.delete_group(name))

    async def evict_member(self, group: str, member: str) -> None:
        """Takes a member's id or name. Its partitions go to the others, and it gets FencedError."""
        await self._ask(lambda admin: admin.evict_member(group, member))

    async def forget_topic(self, group: str, topic: str) -> None:
        """Drops the group's positions in a topic that none of its members reads."""
        await self._ask(lambda admin: admin.forget_topic(group, topic))

    async def create_user(
        self,
        name: str,
        *,
        max_connections: int | None = None,
        max_bytes_per_second: int | None = None,
    ) -> str:
        """Returns its token, which cannot be had again."""
        return await self._ask(
            lambda admin: admin.create_user(
                name, max_connections=max_connections, max_bytes_per_second=max_bytes_per_second
            )
        )

    async def alter_user(
        self,
        name: str,
        *,
        max_connections: int | None = None,
        max_bytes_per_second: int | None = None,
    ) -> _native.UserInfo:
        """0 is no limit."""
        return await self._ask(
            lambda admin: admin.alter_user(
                name, max_connections=max_connections, max_bytes_per_second=max_bytes_per_second
            )
        )

    async def list_users(self) -> list[_native.UserInfo]:
        """In the order of their names."""
        return await self._ask(lambda admin: admin.list_users())

    async def describe_user(self, name: str) -> _native.UserInfo:
        """A user may describe itself."""
        return await self._ask(lambda admin: admin.describe_user(name))

    async def rotate_token(self, name: str, overlap: _Time = 3600.0) -> str:
        """Returns a new token. All earlier ones end within `overlap`."""
        return await self._ask(lambda admin: admin.rotate_token(name, overlap))

    async def grant(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> _native.UserInfo:
        """Gives a right on patterns. With none, `monitor` is for all topics and groups."""
        return await self._ask(lambda admin: admin.grant(name, right, topic=topic, group=group))

    async def revoke(
        self, name: str, right: _Right, *, topic: str | None = None, group: str | None = None
    ) -> _native.UserInfo:
        """With no pattern, all of that right goes."""
        return await self._ask(lambda admin: admin.revoke(name, right, topic=topic, group=group))

    async def delete_user(self, name: str) -> None:
        """Its connections are closed."""
        await self._ask(lambda admin: admin.delete_user(name))
