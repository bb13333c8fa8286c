import socket

import pytest

from sqlearn import cluster


def test_an_address_where_nothing_listens_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ValueError, match="No Dask scheduler answers"), cluster.connect(address):
            pass


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "nonsense://127.0.0.1"])
def test_a_malformed_address_is_a_clear_error(address):
    with pytest.raises(ValueError, match="such as tcp://"), cluster.connect(address):
        pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ValueError, match="extra 'dask'"), cluster.connect("unused"):
        pass
