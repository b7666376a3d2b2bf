"""Whole machines under QEMU's software emulation, each with a kernel and systemd, on a `Rack`'s network."""

import itertools
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.vms import metadata_server
from tests.support.waiting import wait_for

IMAGE = Path(os.environ.get("VM_IMAGE", "/var/cache/slurm-tpu/vm"))
WORKER_IMAGE = Path(os.environ.get("WORKER_IMAGE", "/var/cache/slurm-tpu/worker"))
SSH_OPTIONS = (
    *(f"-oIdentityFile={image}/key" for image in (IMAGE, WORKER_IMAGE) if image.exists()),
    *("-F/dev/null", "-oUser=admin", "-oBatchMode=yes", "-oLogLevel=error"),
    *("-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oServerAliveInterval=30"),
)
TIMEOUT = 900
_DIES_WITH_US = ("setpriv", "--pdeathsig=KILL")
_NUMBERS = itertools.count()


class Machine:
    """Its disk starts as the image, and lasts until the plug is pulled."""

    def __init__(self, name, address, folder, image=IMAGE):
        self.name, self.address = name, address
        tap = f"tap{next(_NUMBERS)}"  # A slice's successor may get its name and address.
        self._ssh = ["ssh", *SSH_OPTIONS, f"-oControlPath={folder}/{tap}.ssh"]
        self._master = None
        mac = "02:00:" + ":".join(f"{int(part):02x}" for part in address.split("."))
        kernel = (
            f"root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 systemd.hostname={name} "
            f"ip={address}:::255.255.0.0::eth0:off systemd.default_timeout_start_sec={TIMEOUT}"
        )
        plug = f"tuntap add {tap} mode tap\nlink set {tap} master rack up\n"
        subprocess.run(["ip", "-batch", "-"], input=plug, text=True, check=True)
        self._qemu = subprocess.Popen(
            [
                *(*_DIES_WITH_US, "qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem"),
                *("-m", "2G", "-nodefaults", "-display", "none", "-serial", f"file:{folder}/{tap}.console"),
                *("-kernel", image / "root/vmlinuz", "-initrd", image / "root/initrd.img", "-append", kernel),
                *("-drive", f"file={image}/disk.img,format=raw,if=virtio,snapshot=on"),
                *("-nic", f"tap,ifname={tap},script=no,downscript=no,model=virtio-net-pci,mac={mac}"),
                *("-device", "virtio-rng-pci"),
            ],
            stdin=subprocess.DEVNULL,
        )

    def connect(self, *forwards):
        """Waits for the boot. Later commands share one connection, since each new one takes seconds."""
        knock = [*self._ssh, "-oConnectTimeout=30", self.address, "true"]
        wait_for(lambda: subprocess.run(knock, capture_output=True).returncode == 0, timeout=TIMEOUT)
        self._master = subprocess.Popen([*_DIES_WITH_US, *self._ssh, "-MN", *forwards, self.address])
        check = [*self._ssh, "-Ocheck", self.address]
        wait_for(lambda: subprocess.run(check, capture_output=True).returncode == 0, timeout=TIMEOUT)

    def run(self, script, *, user="root", input="", check=True):
        """Its output, with that of errors if they are not checked."""
        command = shlex.join(["sudo", "--set-home", f"--user={user}", "sh", "-ec", f"cd; {script}"])
        done = subprocess.run(
            [*self._ssh, self.address, command], input=input, text=True, capture_output=True, timeout=TIMEOUT
        )
        assert not (check and done.returncode), f"{self.name}: {script}:\n{done.stdout}\n{done.stderr}"
        return done.stdout if check else done.stdout + done.stderr

    def write(self, path, text):
        self.run(f"cat >{shlex.quote(path)}", input=text)

    def shut_down(self):
        self.run("systemctl poweroff", check=False)
        self._qemu.wait(TIMEOUT)

    def close(self):
        for process in filter(None, (self._master, self._qemu)):
            process.kill()
            process.wait(60)


class Machines:
    """The emulator's `machines`. As Google's guest agent does, it runs the startup script in a unit.

    `prepare` is a script that each machine runs before that.
    """

    def __init__(self, folder, image=IMAGE, prepare="true"):
        self._image, self._prepare = image, prepare
        self.cloud, self.running, self.metadata = None, {}, {}
        self._folder, self._thread, self._work = folder, ThreadPoolExecutor(1), []

    def boot(self, workers):
        self._work += [self._thread.submit(self._boot, worker) for worker in workers]

    def halt(self, workers):
        self._work += [self._thread.submit(self._halt, worker.address) for worker in workers]

    def the_one(self):
        """The only worker that is up, and its metadata server."""
        for work in list(self._work):
            work.result(TIMEOUT)
        [address] = self.running
        return self.running[address], self.metadata[address]

    def close(self):
        self._thread.shutdown(cancel_futures=True)
        for address in list(self.running):
            self._halt(address)

    def _boot(self, worker):
        self.metadata[worker.address] = metadata = metadata_server(self.cloud, worker)
        self.running[worker.address] = machine = Machine(
            worker.vm_name, worker.address, self._folder, self._image
        )
        machine.connect()
        machine.run(self._prepare)
        variables = " ".join(f"-E {key}={value}" for key, value in metadata.environment.items())
        machine.write("/etc/tmpfiles.d/chips.conf", "".join(f"f /dev/accel{chip}\n" for chip in range(4)))
        machine.write("/run/startup-script", worker.metadata["startup-script"])
        machine.run(
            "systemd-tmpfiles --create chips.conf; systemd-run --unit=google-startup-scripts --no-block "
            f"-p Type=oneshot -p KillMode=process {variables} sh /run/startup-script"
        )

    def _halt(self, address):
        if machine := self.running.pop(address, None):
            machine.close()
            self.metadata.pop(address).close()
