"""The published schema, the manual and the store agree with orchestrator/protocol/row.py."""

import json

import pytest
from helpers.harness import ROOT
from helpers.sample_rows import make_row
from jsonschema import Draft202012Validator

from ci.write_row_schema import SCHEMA_PATH, schema_text
from orchestrator.protocol.row import Environment, Row
from orchestrator.store import fault

pytestmark = pytest.mark.quick

SCHEMA = json.loads(SCHEMA_PATH.read_text())


def test_the_published_schema_is_that_of_row_py():
    Draft202012Validator.check_schema(SCHEMA)
    assert json.loads(schema_text()) == SCHEMA, "run: python -m ci.write_row_schema"


@pytest.mark.parametrize("field", [*Row.__annotations__, "unknown"])
def test_the_schema_and_the_store_accept_the_same_rows(field):
    validator = Draft202012Validator(SCHEMA)
    absent = {name: value for name, value in make_row().items() if name != field}
    values = [None, True, -1, 0, 2, 0.5, "2026-01-01T00:00:00Z", [], [[1]], ["a"], {}, {"a": 1}]
    for row in [absent, *(absent | {field: value} for value in values)]:
        assert validator.is_valid(row) == (fault(row) is None), row.get(field)


def test_the_manual_explains_every_field():
    manual = (ROOT / "docs" / "formats.md").read_text()
    fields = [*Row.__annotations__, *Environment.__annotations__]
    assert [name for name in fields if f"`{name}`" not in manual] == [], "add to docs/formats.md"
