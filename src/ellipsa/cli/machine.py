"""The summary as JSON."""

import datetime
import json
import math
from typing import Any

import numpy as np

from ellipsa.report.summary import Input, Summary


def as_json(command: str, summary: Summary) -> str:
    """Strict JSON in ASCII: what is not a finite number is null, and no control character goes through raw."""
    document = {
        "command": command,
        **summary.facts,
        "notes": summary.notes,
        "inputs": list(map(_input, summary.inputs)),
        "outputs": [output._asdict() for output in summary.outputs],
    }
    return json.dumps(_plain(document), indent=2, allow_nan=False)


def _input(table: Input) -> dict[str, Any]:
    columns = [
        {
            "name": reading.name,
            "role": reading.role,
            "n_levels": (reading.column and len(reading.column.levels)) or None,
            "n_missing": reading.n_missing,
            "n_unreadable": reading.n_strays,
            "remark": reading.remark or None,
        }
        for reading in table.readings
    ]
    return {"path": table.path, "n_rows": table.n_rows, "columns": columns}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value if isinstance(value, str | int | None) else str(value)
