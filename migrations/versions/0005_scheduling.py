"""Scheduling inside the database, the history of runs, and stored searches."""

from pathlib import Path

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    connection = op.get_bind().execution_options(no_parameters=True)
    for script in sorted(Path(__file__).parent.glob("0005_*.sql")):
        connection.exec_driver_sql(script.read_text(encoding="utf-8"))
