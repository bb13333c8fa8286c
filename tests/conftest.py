import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from sqlearn.cli.app import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The suite runs a process on each core already."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: ``status, out, err = cli("list")``."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
