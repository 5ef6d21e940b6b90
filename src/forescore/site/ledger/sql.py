"""Plain SQL for the queries of every submission: the ORM takes ten times as long to build one as it takes to run."""

from collections.abc import Sequence

from django.db import connection

_SQLITE_MAX_PARAMETERS = 32_766


def execute(sql: str, *parameters: object) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)


def fetch_one(sql: str, *parameters: object) -> tuple | None:
    """Return the first row. Select only numbers and text, which SQLite and PostgreSQL return alike."""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone()


def insert_rows(table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Insert `rows` in bulk. Values must be in database form: JSON as text, times from `adapt_datetimefield_value`."""
    if not rows:
        return
    column_list = ", ".join(map(connection.ops.quote_name, columns))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {table} ({column_list}) FROM STDIN") as stream:
                for row in rows:
                    stream.write_row(row)
            return
        # One statement for many rows: executemany would release and await the GIL for each row.
        placeholders = f"({', '.join('?' * len(columns))})"
        batch_size = _SQLITE_MAX_PARAMETERS // len(columns)
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            statement = f"INSERT INTO {table} ({column_list}) VALUES {', '.join([placeholders] * len(batch))}"
            with connection.wrap_database_errors:
                connection.connection.execute(statement, [value for row in batch for value in row])
