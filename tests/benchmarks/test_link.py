import socket
import time

from benchmarks.link import Link


def test_a_link_delays_data_both_ways_and_passes_on_its_end(tmp_path_factory):
    folder = tmp_path_factory.mktemp("link")
    with (
        socket.socket(socket.AF_UNIX) as server,
        socket.socket(socket.AF_UNIX) as client,
        Link(0.2).running() as link,
    ):
        server.bind(str(folder / "far"))
        server.listen()
        link.forward(folder / "near", folder / "far")
        client.connect(str(folder / "near"))
        started = time.monotonic()
        client.sendall(b"ping")
        with server.accept()[0] as accepted:
            accepted.sendall(accepted.recv(4).upper())
        assert client.makefile("rb").read() == b"PING"
        assert time.monotonic() - started >= 0.19
