"""Makes a command of a function that answers a Question."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import typer

from phalanx.cli.endings import short_command
from phalanx.cli.output import Table, print_document, print_view
from phalanx.cli.question import Question


class Answer(NamedTuple):
    document: object
    """For `-o json` and `-o yaml`. Its `notes`, if it has any, also go to standard error."""
    view: Callable[[], Iterable[str | Table]]
    fits: bool = True
    """False makes the exit status 1."""


def answering(answer: Callable[..., Answer | Iterator[bytes]]) -> Callable[..., None]:
    """The command takes the function's options and then the Question's. Bytes are printed as they are."""
    common = inspect.signature(Question).parameters
    own = list(inspect.signature(answer).parameters.values())[1:]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *common.values())]

    def command(**given: Any) -> None:
        question = Question(**{name: given.pop(name) for name in common})
        found = None
        with short_command():
            try:
                with redirect_stdout(sys.stderr):  # What a plugin prints or logs must not spoil the document.
                    found = answer(question, **given)
            finally:
                question.tell_notes()
            if isinstance(found, Answer):
                _print(found, question)
            else:
                sys.stdout.buffer.writelines(found)
        if isinstance(found, Answer) and not found.fits:
            raise typer.Exit(1)

    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__name__, command.__doc__ = answer.__name__, answer.__doc__
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _print(answer: Answer, question: Question) -> None:
    for note in getattr(answer.document, "notes", ()):
        question.note(note)
    if question.output == "table":
        print_view(answer.view())
    else:
        print_document(answer.document, as_yaml=question.output == "yaml")
