"""The models that `train` stores, each for one survey and one method."""

import json
from typing import Any

from sqlite_utils import Database


def latest_model_id(db: Database, survey: str, method: str) -> int | None:
    sql = "SELECT max(id) FROM models WHERE survey = ? AND method = ? AND withdrawn_at IS NULL"
    return db.execute(sql, [survey, method]).fetchone()[0]


def read_model(db: Database, model_id: int | None) -> dict[str, Any] | None:
    row = db.execute("SELECT model FROM models WHERE id = ?", [model_id]).fetchone()
    return json.loads(row[0]) if row else None
