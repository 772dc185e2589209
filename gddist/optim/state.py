"""What a descent must remember to carry on exactly. These names are part of the checkpoint's format."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

Class = TypeVar("Class", bound=type)
RECORDS: dict[str, type] = {}


class Stateful:
    """An object that is built again from the job, and then given back the attributes in `saved`."""

    saved: ClassVar[tuple[str, ...]]

    def state(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in self.saved}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name.lstrip("_")] for name in self.saved})


def record(name: str) -> Callable[[Class], Class]:
    """Lets a NamedTuple, or a Stateful whose state is all of it, be a value in a checkpoint."""

    def register(kind: Class) -> Class:
        RECORDS[name] = kind
        return kind

    return register
