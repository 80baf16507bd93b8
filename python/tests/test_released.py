"""The package's names and arguments are those that have been released."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import oxshmem

LIST = Path(__file__).parents[2] / "tests/released/lists/python.txt"


def describe(name: str, thing: object) -> Iterator[str]:
    if inspect.isfunction(thing):
        arguments = [it.replace(annotation=it.empty) for it in inspect.signature(thing).parameters.values()]
        yield f"{name}{inspect.Signature(arguments)}"
        return
    yield name
    if inspect.isclass(thing) and not issubclass(thing, Exception):
        for member, value in vars(thing).items():
            if name == "DType" and member not in ("name", "itemsize"):
                continue
            # A program makes only teams itself.
            if not member.startswith("_") or (member, thing) == ("__init__", oxshmem.Team):
                yield from describe(f"{name}.{member}", value)


def test_the_names_are_as_listed() -> None:
    facts = sorted(fact for name in oxshmem.__all__ for fact in describe(name, getattr(oxshmem, name)))
    assert facts == LIST.read_text().splitlines(), "see docs/contributing.md"
