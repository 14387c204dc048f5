"""Writes docs/row.schema.json from protocol/row.py: `python -m ci.write_row_schema`."""

import json
from pathlib import Path

import msgspec

from orchestrator.protocol.row import FORMAT, Row

SCHEMA_PATH = Path(__file__).parent.parent / "docs" / "row.schema.json"


def schema_text() -> str:
    definitions = msgspec.json.schema(Row)["$defs"]
    row = definitions.pop("Row")
    # What the store checks beyond the types.
    fields = row["properties"]
    fields["format"]["const"] = FORMAT
    fields["run_rows"]["minimum"] = 1
    fields["seconds"]["minimum"] = 0
    fields["started"]["format"] = "date-time"
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "description": "One line of a results file. formats.md explains each field.",
        **row,
        "$defs": definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA_PATH.write_text(schema_text())
