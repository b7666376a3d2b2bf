"""Stops Python code from reaching, or looking up, anything but loopback and the tests' own hosts.

An attempt raises, and is also written to a file, because the code under test may swallow the exception or
be another process. Children load this through guarded/sitecustomize.py. That misses those which get no
PYTHONPATH, such as the hooks under slurmctld.
"""

import functools
import ipaddress
import os
import socket
import sys
from pathlib import Path

ATTEMPTS = "TESTS_GUARD_ATTEMPTS"
OWN_HOSTS = "TESTS_GUARD_OWN_HOSTS"
"""Names, addresses and networks, with spaces between."""

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


class Forbidden(RuntimeError):
    """Not an OSError, which callers would retry."""


def is_allowed(host):
    host = host.decode() if isinstance(host, bytes) else host
    own = os.environ.get(OWN_HOSTS, "").split()
    if host in (None, "", "localhost", socket.gethostname(), *own):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    networks = (ipaddress.ip_network(each) for each in own if "/" in each)
    return address.is_loopback or address.is_unspecified or any(address in each for each in networks)


def _check(host):
    if not is_allowed(host):
        if ATTEMPTS in os.environ:
            with Path(os.environ[ATTEMPTS]).open("a") as attempts:
                print(f"{host} (from {' '.join(sys.argv[:1])})", file=attempts)
        raise Forbidden(f"tests may not reach {host}")


def _check_send(sock, address):
    if sock.family in (socket.AF_INET, socket.AF_INET6) and isinstance(address, tuple):
        _check(address[0])


def _audit(event, args):
    if event in _LOOKUPS:
        _check(args[0])
    elif event == "socket.getnameinfo":
        _check(args[0][0])
    elif event in _SENDS:
        _check_send(*args)


def _checked(method):
    def checked(self, *args):
        _check_send(self, args[-1])
        return method(self, *args)

    return checked


@functools.cache
def install():
    sys.addaudithook(_audit)
    # These look a name up before they raise their audit event.
    for name in ("connect", "connect_ex", "sendto"):
        setattr(socket.socket, name, _checked(getattr(socket.socket, name)))


def take_attempts():
    path = Path(os.environ[ATTEMPTS])
    attempts = path.read_text().splitlines()
    path.write_text("")
    return attempts
