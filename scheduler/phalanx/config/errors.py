"""How a configuration is refused."""

from collections.abc import Iterable
from difflib import get_close_matches


class ConfigError(Exception):
    """Says where the fault is, from the file down to the field, and then what it is."""

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(where, problem)

    def __str__(self) -> str:
        return ": ".join(filter(None, self.args))


def unknown(
    where: str, what: str, name: object, valid: Iterable[object], also_valid: Iterable[str] = ()
) -> ConfigError:
    """Offers the nearest valid name, or else lists `valid`."""
    listed = [str(choice) for choice in valid]
    choices = {choice.lower(): choice for choice in (*listed, *also_valid)}
    if nearest := get_close_matches(str(name).lower(), choices, n=1):
        advice = f"did you mean {choices[nearest[0]]}?"
    else:
        advice = f"expected one of {', '.join(listed)}" if listed else "none is expected here"
    return ConfigError(where, f"unknown {what} {name!r:.80}; {advice}")


def refuse_repeats(names_by_path: Iterable[tuple[str, str]]) -> None:
    first_at: dict[str, str] = {}
    for path, name in names_by_path:
        if first_at.setdefault(name, path) != path:
            raise ConfigError(path, f"{name} is already listed at {first_at[name]}")
