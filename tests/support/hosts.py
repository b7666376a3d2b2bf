"""Emulated VMs, for root only. Each has its own namespaces, and a copy-on-write view of this machine's disk.

What they write goes to memory. Their network is a bridge in a namespace with no route out, so neither a
metadata address nor a name server can be reached from it.
"""

import ctypes
import select
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import slurm_tpu

NETWORK = "10.77.0.0/16"
GATEWAY = "10.77.255.254"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CLONE_NEWNET = 0x40000000

_POWER_ON = """
disk=$1 name=$2 image=$3 && shift 3
mkdir -p $disk/upper $disk/work $disk/root
mount -t overlay disk -o lowerdir=$image,upperdir=$disk/upper,workdir=$disk/work $disk/root
cd $disk/root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
for folder in dev run; do mount -t tmpfs -o mode=755 empty $folder; done
mount -t tmpfs tmp tmp
for device in null zero random urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
ln -s /proc/self/fd dev/fd
mkdir dev/pts; mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
install -d -m 1777 dev/shm
while [ $# -gt 0 ]; do mkdir -p .$2; mount --bind -o $3 $1 .$2; shift 3; done
touch run/emulated-host
hostname $name
exec chroot . /usr/bin/python3 -Sc '
import os, signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Reaps orphans.
print("up", flush=True)
os.read(0, 1)'
"""

_IMAGE = """
rm -f /etc/systemd/system/*.wants/slurm[cdr][tbe]*
rm -rf /etc/slurm /etc/munge/munge.key /etc/resolv.conf /etc/hosts /var/spool/slurmd /var/lib/slurm-tpu
touch /etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf
cat >/usr/local/bin/systemctl
chmod 755 /usr/local/bin/systemctl
"""

HAS_OWN_UPTIME = Path("/proc/self/ns/time").exists()


class Rack:
    """The network and the disks. While it is open, the calling thread and all it starts are on it."""

    def __init__(self, folder):
        self.disks = folder
        self.hosts = []

    def __enter__(self):
        with ExitStack() as stack:
            script = 'mount -t tmpfs -o mode=755 disks "$0"; echo up; exec cat'
            self._holder = _started(["unshare", "--mount", "--net", "sh", "-ec", script, self.disks])
            stack.callback(self._holder.communicate, timeout=30)
            stack.callback(_join_network, stack.enter_context(Path("/proc/thread-self/ns/net").open()))
            with Path(f"/proc/{self._holder.pid}/ns/net").open() as network:
                _join_network(network)
            _ip("link set lo up", "link add rack type bridge", f"address add {GATEWAY}/16 dev rack")
            _ip("link set rack address 02:00:00:00:00:01 up")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        with self._stack:
            for host in self.hosts:
                host.power_off()

    def host(self, name, address=None, shares=None, image="/"):
        """Without an address it is on the gateway's. `shares` maps its paths to writable folders of ours.

        Its disk starts as the folder `image`.
        """
        self.hosts.append(host := Host(self, name, address, shares or {}, image))
        host.power_on()
        host.run("sh", "-ec", _IMAGE, input=Path(__file__).with_name("systemctl.py").read_text())
        host.append("/etc/hosts", f"{address or GATEWAY} {name}\n")
        return host

    @property
    def entrance(self):
        return ["nsenter", f"--target={self._holder.pid}", "--mount", "--net", "--root", "--wd"]


class Host:
    def __init__(self, rack, name, address, shares, image):
        self.name, self.address, self._image = name, address, image
        self._rack, self._shares, self._disk = rack, shares, rack.disks / str(len(rack.hosts))
        self._unshare, self._spawned = None, []

    def power_on(self):
        """The disk is as it was left; /run, /tmp and the mounts are new."""
        code = {sys.prefix, sys.base_prefix, str(Path(slurm_tpu.__file__).parents[1])} - {"/usr"}
        binds = [word for folder in sorted(code) for word in (folder, folder, "ro")]
        binds += [word for path, folder in self._shares.items() for word in (folder, path, "rw")]
        spaces = ["--mount", "--pid", "--uts", "--ipc", *(["--net"] if self.address else [])]
        if HAS_OWN_UPTIME:
            spaces += ["--time", f"--boottime=-{int(time.clock_gettime(time.CLOCK_BOOTTIME))}"]
        script = ["sh", "-ec", _POWER_ON, "sh", self._disk, self.name, self._image, *binds]
        self._unshare = _started([*self._rack.entrance, "unshare", *spaces, "--kill-child", *script])
        pid = self._unshare.pid
        self._init = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        if self.address:
            port, mac = (
                f"port{self._init}",
                "02:00:" + ":".join(f"{int(n):02x}" for n in self.address.split(".")),
            )
            plug = f"link add {port} up master rack type veth peer name eth0 address {mac} netns {self._init}"
            _ip(plug, within=self._rack.entrance)
            inside = ["nsenter", f"--target={self._init}", "--net"]
            _ip(
                "link set lo up", f"address add {self.address}/16 dev eth0", "link set eth0 up", within=inside
            )

    def power_off(self):
        """Pulls the plug: the end of a PID namespace's first process ends every other."""
        if unshare := self._unshare:
            self._unshare = None
            unshare.communicate(timeout=30)
            while self._spawned:
                self._spawned.pop().wait(30)
            if self.address:
                # Connections that are still closing keep its network alive for minutes, and that would answer
                # for the next host with this address. Without any, the port may be gone already.
                unplug = ["ip", "link", "delete", f"port{self._init}"]
                subprocess.run([*self._rack.entrance, *unplug], capture_output=True, env={"PATH": PATH})

    def spawn(self, *command, user=None, env=None, **options):
        enter = [
            "nsenter",
            f"--target={self._init}",
            "--mount",
            "--pid",
            "--uts",
            "--ipc",
            "--net",
            *(["--time"] if HAS_OWN_UPTIME else []),
            "--root",
            "--wd",
        ]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"] if user else []
        options = {"stdin": subprocess.DEVNULL, "text": True, "env": {"PATH": PATH, **(env or {})}, **options}
        self._spawned.append(process := subprocess.Popen([*enter, *become, *command], **options))
        return process

    def run(self, *command, input="", check=True, **options):
        """Its output, with that of errors if they are not checked."""
        errors = subprocess.PIPE if check else subprocess.STDOUT
        process = self.spawn(
            *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, **options
        )
        output, errors = process.communicate(input, timeout=120)
        assert not (check and process.returncode), f"{self.name}: {command} failed:\n{output}\n{errors}"
        return output

    def append(self, path, text, mode="644"):
        self.run("sh", "-ec", 'mkdir -p "${0%/*}"; cat >>"$0"; chmod $1 "$0"', path, mode, input=text)


def _started(command):
    """It lives until its input closes, as it does however the tests end."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": PATH})
    assert select.select([process.stdout], [], [], 60)[0], "the namespaces took too long to start"
    assert process.stdout.readline() == b"up\n", "cannot make namespaces; see the captured errors"
    return process


def _join_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


def _ip(*commands, within=()):
    batch = "\n".join([*commands, ""])
    subprocess.run([*within, "ip", "-batch", "-"], input=batch, text=True, check=True, env={"PATH": PATH})
