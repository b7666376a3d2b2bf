"""No packet leaves even if the guard is broken: sockets are closed first, and lookups are numeric only."""

import socket
import subprocess
import sys

import pytest

from tests.support import guard

ELSEWHERE = "192.0.2.1"


def closed(kind=socket.SOCK_STREAM):
    sock = socket.socket(type=kind)
    sock.close()
    return sock


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: closed().connect((ELSEWHERE, 80)),
        lambda: closed().connect_ex((ELSEWHERE, 80)),
        lambda: closed(socket.SOCK_DGRAM).sendto(b"", (ELSEWHERE, 53)),
        lambda: closed(socket.SOCK_DGRAM).sendmsg([b""], [], 0, (ELSEWHERE, 53)),
        lambda: socket.getaddrinfo("host.invalid", 80, flags=socket.AI_NUMERICHOST),
    ],
)
def test_reaching_out_raises_and_is_recorded(attempt):
    with pytest.raises(guard.Forbidden):
        attempt()
    assert len(guard.take_attempts()) == 1


def test_a_child_process_is_guarded_even_if_it_swallows_the_error():
    code = f"import socket\ns = socket.socket(); s.close()\ntry: s.connect(('{ELSEWHERE}', 80))\nexcept: pass"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert guard.take_attempts() == [f"{ELSEWHERE} (from -c)"]


def test_a_recorded_attempt_fails_the_test(tmp_path, pytestconfig):
    (tmp_path / "test_it.py").write_text(
        "import contextlib, socket\n"
        "def test_it():\n"
        "    with contextlib.suppress(Exception):\n"
        "        socket.getaddrinfo('host.invalid', 80, flags=socket.AI_NUMERICHOST)\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-p", "no:cacheprovider", tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 1
    assert "the test tried to reach host.invalid" in done.stdout


def test_loopback_and_the_tests_own_hosts_are_allowed(own_hosts):
    assert all(map(guard.is_allowed, ["localhost", "127.16.0.2", "::1", "::ffff:127.0.0.1", b"localhost"]))
    assert not any(map(guard.is_allowed, [ELSEWHERE, "worker"]))
    own_hosts("192.0.2.0/24", "worker")
    assert all(map(guard.is_allowed, [ELSEWHERE, "worker"]))
    assert not guard.is_allowed("198.51.100.1")
