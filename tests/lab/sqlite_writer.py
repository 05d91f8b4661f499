"""A program that writes to a SQLite database in a loop, and a consistency check for its copy."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

# Arguments: the path, the journal mode, and "reconnect" to open the database for each transaction.
# Each transaction updates the first row and the last, which lie in different pages.
WRITER_SCRIPT = """
import sqlite3, sys, time
path, journal_mode, *options = sys.argv[1:]
def connect():
    connection = sqlite3.connect(path, timeout=30)
    connection.execute("pragma synchronous = off")
    connection.execute("pragma wal_autocheckpoint = 50")
    return connection
connection = connect()
connection.execute(f"pragma journal_mode = {journal_mode}")
with connection:
    connection.execute("create table if not exists rows (id integer primary key, counter, data)")
    connection.executemany(
        "insert or ignore into rows values (?, 0, zeroblob(3000))", [(n,) for n in range(2000)]
    )
print("ready", flush=True)
deadline = time.monotonic() + 120
while time.monotonic() < deadline:
    with connection:
        connection.execute("update rows set counter = counter + 1 where id in (0, 1999)")
        connection.execute("update rows set data = randomblob(3000) where id = abs(?)",
                           [time.monotonic_ns() // 1000 % 2000])
    if options:
        connection.close()
        time.sleep(0.002)
        connection = connect()
    time.sleep(0.0005)
"""


def read_consistent_counter(database_path):
    """Assert that a copy of the database is intact, and return its count of transactions."""
    with tempfile.TemporaryDirectory() as directory:
        for path in database_path.parent.glob(f"{database_path.name}*"):
            shutil.copy(path, directory)
        with closing(sqlite3.connect(Path(directory, database_path.name))) as connection:
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
            query = "select counter from rows where id in (0, 1999)"
            [(first,), (last,)] = connection.execute(query).fetchall()
    assert first == last
    return first
