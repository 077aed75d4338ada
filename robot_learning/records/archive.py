"""Named arrays with a JSON header, as one `.npz`. Nothing is ever pickled."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def pack(header: Mapping[str, Any], groups: Mapping[str, Mapping[str, np.ndarray]]) -> bytes:
    """Return an archive whose members are `header` and `group/name`."""
    members: dict[str, Any] = {f"{group}/{name}": a for group, arrays in groups.items() for name, a in arrays.items()}
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **members)
    return buffer.getvalue()


def read_header(path: Path) -> dict[str, Any]:
    """Return a file's header without reading its arrays."""
    with np.load(path, allow_pickle=False) as archive:
        return dict(json.loads(archive["header"].tobytes()))


def unpack(data: bytes) -> dict[str, Any]:
    """Return the header, with each group added as a dictionary of arrays."""
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        fields = json.loads(archive["header"].tobytes())
        for member in archive:
            if member != "header":
                group, name = member.split("/", 1)
                fields.setdefault(group, {})[name] = archive[member]
    return dict(fields)
