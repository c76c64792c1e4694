"""How writes to volumes and claims are repeated, so that one passing failure does not call off a gang."""

from phalanx.framework import ApiError

TRIES = 6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0


def pause_after(error: ApiError, failures: int) -> float:
    """In seconds. `failures` includes this one."""
    doubled = _FIRST_PAUSE * 2.0 ** min(failures - 1, 16)
    return min(max(doubled, error.retry_after), _LONGEST_PAUSE)
