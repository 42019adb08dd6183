"""Users' own scores, and runs on listed questions."""

from pathlib import Path

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    connection = op.get_bind().execution_options(no_parameters=True)
    for script in sorted(Path(__file__).parent.glob("0004_*.sql")):
        connection.exec_driver_sql(script.read_text(encoding="utf-8"))
