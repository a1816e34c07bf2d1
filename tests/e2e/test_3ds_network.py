"""--network. All traffic stays on 127.0.0.1, and goes to servers that these tests start."""

import http.server
import socket
import subprocess
import threading

import pytest
from harness import FAULTLINE, faultline, rom

DEADLINE = 50
UNREACHABLE, REFUSED, NOT_OURS = "-40\n", "-14\n", "-4\n"
NO_NETWORK = "failed with d8a0a046\n"
PAGE = bytes(range(256)) * 3000


def online(reach, *arguments, options=(), **more):
    words = "--timeout", DEADLINE, *options, rom("3ds", "online"), *arguments
    return faultline(*(["--network", reach] if reach else []), *words, **more)


def address_of(server):
    return "{}:{}".format(*server.getsockname())


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(DEADLINE)
        yield server


def assert_nobody_came(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize(
    ("reach", "own"), [("loopback", ["0.0.0.0:0"]), ("loopback", []), ("host", ["127.0.0.1:0"])]
)
def test_a_server_is_reached_on_loopback_only_and_its_run_replays(reach, own, tmp_path):
    options = ["--network", reach, "--timeout", str(DEADLINE), "--record", tmp_path / "run"]
    command = [FAULTLINE, *options, rom("3ds", "online"), "serves", *own]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        announced = run.stdout.readline()
        host, port = announced.split(":")
        assert host == "127.0.0.1"
        with socket.create_connection((host, int(port)), DEADLINE) as client:
            client.sendall(b"hello")
            assert client.recv(5, socket.MSG_WAITALL) == b"hello"
        assert (run.stdout.read(), run.wait()) == ("5 bytes\n", 0)
    assert faultline("replay", tmp_path / "run").assert_clean().stdout == announced + "5 bytes\n"


def test_a_blocking_send_delivers_everything(listener):
    received = []

    def receive():
        with listener.accept()[0] as client, client.makefile("rb") as stream:
            received.append(stream.read())

    thread = threading.Thread(target=receive)
    thread.start()
    assert online("loopback", "connects", address_of(listener)).assert_clean().stdout == "0\n"
    thread.join(DEADLINE)
    assert received == [b"".join(bytes([i]) * 300000 for i in range(30))]


def test_a_port_with_no_listener_refuses():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        assert online("loopback", "connects", address_of(bound)).assert_clean().stdout == REFUSED


def test_datagrams_go_both_ways():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(DEADLINE)
        thread = threading.Thread(target=lambda: server.sendto(b"pong", server.recvfrom(9)[1]))
        thread.start()
        assert online("loopback", "pings", address_of(server)).assert_clean().stdout == "pong\n"
        thread.join(DEADLINE)


@pytest.mark.parametrize(
    ("reach", "options"), [(None, []), ("off", []), ("loopback", ["--throwaway"])]
)
def test_no_socket_reaches_the_host_by_default_or_in_a_throwaway_run(reach, options, listener):
    address = address_of(listener)
    assert online(reach, "connects", address, options=options).stdout == UNREACHABLE
    assert online(reach, "pings", address, options=options).stdout == UNREACHABLE
    assert online(reach, "downloads", f"http://{address}/", options=options).stdout == NO_NETWORK
    assert_nobody_came(listener)


def test_loopback_refuses_any_other_address(listener):
    """The host would take 0.0.0.0 to our own listener, so a wrong answer sends nothing away."""
    other = f"0.0.0.0:{listener.getsockname()[1]}"
    for arguments, answer in [
        (["connects", other], UNREACHABLE),
        (["pings", other], UNREACHABLE),
        (["downloads", f"http://{other}/"], NO_NETWORK),
    ]:
        result = online("loopback", *arguments)
        assert result.stdout == answer
        assert "0.0.0.0, which `--network loopback` does not allow" in result.stderr
    assert_nobody_came(listener)


def test_only_host_hands_a_name_to_the_resolver():
    """The host's resolver reads "127.1" as a number, without asking a server."""
    assert online("host", "resolves", "127.1").stdout == "127\n"
    assert online("loopback", "resolves", "127.1").stdout == "-1\n"
    assert online("loopback", "resolves", "localhost").assert_clean().stdout == "127\n"
    assert online("off", "resolves", "localhost").assert_clean().stdout == "-1\n"


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.send_header("X-Seen", self.headers["User-Agent"])
        self.send_header("Location", "/")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(*((200, PAGE) if self.path == "/" else (302, b"")))

    def do_POST(self):
        self.answer(201, self.rfile.read(int(self.headers["Content-Length"])))

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize("reach", ["loopback", "host"])
def test_a_download_arrives_whole_without_our_proxy_and_replays(reach, site, listener, tmp_path):
    env = {"http_proxy": f"http://{address_of(listener)}", "no_proxy": ""}
    result = online(reach, "downloads", site, options=["--record", tmp_path / "run"], env=env)
    assert result.assert_clean().stdout_bytes == b"200 rom\n" + PAGE
    assert faultline("replay", tmp_path / "run").stdout_bytes == result.stdout_bytes
    assert_nobody_came(listener)


def test_a_form_is_posted_and_a_redirect_is_left_to_the_program(site):
    assert online("loopback", "downloads", site, "a b&c").stdout == "201 rom\ntext=a%20b%26c"
    assert online("loopback", "downloads", site + "moved").assert_clean().stdout == "302 rom\n"


def test_only_http_urls_are_fetched(tmp_path):
    (tmp_path / "note").write_text("private")
    assert online("host", "downloads", f"file://{tmp_path}/note").stdout == NO_NETWORK
