"""Calls a plugin and checks its answer, so that a slip comes out as a PluginError that names it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Generator, Mapping, Set
from typing import TypeVar

from phalanx.framework.plugin import Plugin, Remedy, Steps
from phalanx.framework.status import SKIP, PluginError, Status
from phalanx.model import Pod

_Answer = TypeVar("_Answer")


def call(plugin: Plugin, point: str, method: Callable[..., _Answer], *args: object) -> _Answer:
    try:
        return method(*args)
    except Exception as error:
        raise PluginError(plugin.name, point, error) from error


async def call_async(
    name: str, point: str, method: Callable[..., Awaitable[_Answer]], *args: object
) -> _Answer:
    try:
        return await method(*args)
    except (Exception, asyncio.CancelledError) as error:
        # A plugin that awaits something cancelled has failed. Only our own cancellation may pass.
        if not isinstance(error, Exception) and (task := asyncio.current_task()) and task.cancelling():
            raise
        raise PluginError(name, point, error) from error


def call_in_steps(
    plugin: Plugin, point: str, method: Callable[..., _Answer | Steps[_Answer]], *args: object
) -> Steps[_Answer]:
    try:
        answer = method(*args)
        return (yield from answer) if isinstance(answer, Generator) else answer
    except Exception as error:
        raise PluginError(plugin.name, point, error) from error


def as_status(plugin: Plugin, point: str, answer: object) -> Status | None:
    if answer is None or answer is SKIP:
        return None
    if not isinstance(answer, Status):
        raise PluginError(plugin.name, point, f"it returned {answer!r:.80}, not a Status or None")
    return answer.by(plugin.name)


def with_remedy(earlier: Remedy, plugin: Plugin, remedy: Remedy | None) -> Remedy:
    """One that nominates stands alone. What the others have to say adds up."""
    if remedy is None:
        return earlier
    if not _is_well_formed(remedy):
        raise PluginError(plugin.name, "PostFilter", f"it returned {remedy!r:.80}")
    if remedy.nominate:
        return remedy
    between = " " if earlier.message.endswith(".") else ", "
    return Remedy(
        earlier.nominate if remedy.nominate is None else remedy.nominate,
        message=between.join(filter(None, (earlier.message, remedy.message))),
        retry_after=earlier.retry_after or remedy.retry_after,
        wakes=earlier.wakes | remedy.wakes,
    )


def _is_well_formed(remedy: object) -> bool:
    return (
        isinstance(remedy, Remedy)
        and isinstance(remedy.nominate, Mapping | None)
        and isinstance(remedy.message, str)
        and isinstance(remedy.retry_after, int | float)
        and isinstance(remedy.wakes, Set)
        and isinstance(remedy.victims, Collection)
        and all(isinstance(victim, Pod) for victim in remedy.victims)
    )
