"""Settings written as `--set` options."""

import json
import shlex
from collections.abc import Sequence
from typing import Any


def next_command(job: str, settings: dict[str, Any], earlier: Sequence[str] = ()) -> str:
    """The command that runs `job` with `settings` on top of the `earlier` overrides."""
    texts = [text for text in earlier if text.partition("=")[0].strip() not in settings]
    texts += [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()]
    return shlex.join(["gddist", "submit", job, *(word for text in texts for word in ("--set", text))])
