"""Connections to DuckDB, and to a PostgreSQL server that lives as long as the tests."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pytest

_SCHEMAS = itertools.count()


def _server_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


@pytest.fixture(scope="session")
def server():
    """The address of a server on a private Unix socket, with no TCP port."""
    if (programs := _server_programs()) is None:
        pytest.skip("PostgreSQL's initdb is not installed; `apt-get install postgresql` has it.")
    # It refuses to run as root. A short path, since that of a socket has a limit.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="sqlearn-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=tests", "--locale=C", "-E", "UTF8")
        options = f"-c listen_addresses='' -k '{folder}' -p 5432 -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", options)
        try:
            yield {
                "host": folder,
                "hostaddr": "",
                "port": 5432,
                "user": "tests",
                "dbname": "postgres",
            }
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


@pytest.fixture
def postgres(server):
    """Opens connections to one new schema."""
    psycopg, opened, schema = pytest.importorskip("psycopg"), [], f"test{next(_SCHEMAS)}"

    def connect(driver=psycopg, **options):
        opened.append(driver.connect(**server, options=f"-c search_path={schema}", **options))
        return opened[-1]

    connect(autocommit=True).execute(f"CREATE SCHEMA {schema}")
    yield connect
    for connection in opened:
        connection.close()


@pytest.fixture(params=["duckdb", "postgres"])
def connect(request):
    """Opens connections to one new database, on which each statement commits by itself."""
    if request.param == "postgres":
        opener = request.getfixturevalue("postgres")
        yield lambda: opener(autocommit=True)
    else:
        with duckdb.connect(config={"threads": 1}) as database:
            yield database.cursor
