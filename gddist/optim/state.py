"""Declares what a checkpoint stores of an object, and under which names.

Each declaration maps a stored name to an attribute. The stored names, on the left, are part of the checkpoint's
format. Attributes and classes can be renamed freely.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


class Stateful:
    """An object that a resume builds again from the job, and then gives back its state."""

    stored: ClassVar[Mapping[str, str]]
    stored_parts: ClassVar[Mapping[str, str]] = {}  # attributes that are Stateful themselves

    def state(self) -> dict[str, Any]:
        values = {name: getattr(self, attribute) for name, attribute in self.stored.items()}
        return values | {name: getattr(self, attribute).state() for name, attribute in self.stored_parts.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, attribute in self.stored.items():
            setattr(self, attribute, state[name])
        for name, attribute in self.stored_parts.items():
            getattr(self, attribute).restore(state[name])


class Record(NamedTuple):
    """How a checkpoint stores a value that is built again from its fields alone."""

    kind: type
    fields: Mapping[str, str]

    def fields_of(self, value: object) -> dict[str, Any]:
        return {name: getattr(value, attribute) for name, attribute in self.fields.items()}

    def build(self, stored: Mapping[str, Any]) -> Any:
        """A field that an earlier release didn't store takes its default."""
        return self.kind(**{attribute: stored[name] for name, attribute in self.fields.items() if name in stored})


RECORDS: dict[str, Record] = {}


def record(name: str, fields: Mapping[str, str]) -> Callable[[Class], Class]:
    """Lets a NamedTuple or a dataclass be a value in a checkpoint, under the type name `name`."""

    def register(kind: Class) -> Class:
        RECORDS[name] = Record(kind, fields)
        return kind

    return register
