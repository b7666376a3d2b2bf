"""The emulated cloud's workers as emulated hosts, which run the startup script of their request."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.hosts import GATEWAY
from tests.support.metadata import MetadataServer

# The kernel here need not have NFS. The real `mount` calls this, and it binds the export instead.
_MOUNT_NFS = '#!/bin/sh\nexec mount --bind "/srv/exports/${1##*/}" "$2"\n'

# Google's images need not have hwloc either. apt only notes that it was called.
_NO_SLURM = r"""
rm -rf /usr/sbin/slurm* /usr/sbin/munge* /usr/bin/*munge /etc/munge /var/lib/munge /var/log/munge
rm -rf /etc/apt/sources* /usr/lib/systemd/system/munge* /usr/lib/systemd/system/slurm*
cd /usr/bin; rm -f sacct* salloc sattach sbatch sbcast scancel scontrol sinfo squeue srun sstat
cd /usr/lib; rm -rf */slurm-wlm */libslurm* */libmunge* */libhwloc*
sed -i -E '/^(slurm|munge):/d' /etc/passwd /etc/group /etc/shadow /etc/gshadow
for program in apt apt-get apt-cache; do
    rm -f /usr/bin/$program
    printf '#!/bin/sh\necho $0 "$@" >>/var/log/apt-calls; exit 100\n' >/usr/bin/$program
    chmod 755 /usr/bin/$program
done
"""
LIKE_GOOGLES = r"""
sed -i -E '/^[^:]*:[^:]*:(1000|1001|2000):|^docker:/d' /etc/passwd /etc/group
printf '%s\n' ubuntu:x:1000: google-sudoers:x:1001: tpu-runtime:x:2000: docker:x:121:tpu-runtime >>/etc/group
printf '%s::/home/%s:/bin/sh\n' ubuntu:x:1000:1000 ubuntu tpu-runtime:x:2000:2000 tpu-runtime >>/etc/passwd
printf '%s:!:19000::::::\n' ubuntu tpu-runtime >>/etc/shadow
mkdir -p /etc/sudoers.d
echo 'ubuntu ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/90-cloud-init-users
echo '%google-sudoers ALL=(ALL:ALL) NOPASSWD:ALL' >/etc/sudoers.d/google_sudoers
install -d -o ubuntu -g ubuntu /home/ubuntu
install -d -o tpu-runtime -g tpu-runtime /home/tpu-runtime
echo "ACCELERATOR_TYPE: 'v6e-16'" >/home/tpu-runtime/tpu-env
install -m 660 -g docker /dev/null /run/docker.sock
printf '[Service]\nExecStart=/bin/sleep infinity\n' >/usr/lib/systemd/system/unattended-upgrades.service
systemctl start unattended-upgrades.service
"""
"""The accounts, folders and services of Google's images that the boot has to mind."""


def metadata_server(cloud, worker):
    values = {f"attributes/{key}": value for key, value in worker.metadata.items()}
    values |= {"name": worker.vm_name, "network-interfaces/0/ip": worker.address}
    values["zone"] = f"projects/123456789/zones/{worker.zone}"
    server = MetadataServer(
        values, GATEWAY, lambda key, value: cloud.set_guest_attribute(worker, key, value or "")
    )
    server.storage = cloud.handle
    return server


class Vm:
    def __init__(self, rack, cloud, worker, exports, peers, bare=False):
        self.worker, self.boots = worker, []
        self.metadata = metadata_server(cloud, worker)
        self.host = rack.host(worker.vm_name, worker.address, {"/srv/exports": exports})
        self.host.append("/usr/sbin/mount.nfs.new", _MOUNT_NFS, "755")
        self.host.run("mv", "/usr/sbin/mount.nfs.new", "/usr/sbin/mount.nfs")
        self.host.run("sed", "-i", r"s/^slurm:x:[0-9]*:/slurm:x:555:/", "/etc/passwd")
        if bare:
            self.host.run("sh", "-ec", _NO_SLURM + LIKE_GOOGLES)
        if worker.api == "compute":  # For the network's DNS, which knows VMs and not Slurm nodes.
            self.host.append("/etc/hosts", "".join(f"{peer.address} {peer.vm_name}\n" for peer in peers))

    def boot(self, chips=4, startup_script=True):
        self.host.run("sh", "-ec", f"mkdir /dev/vfio; cd /dev/vfio; touch vfio $(seq 0 {chips - 1})")
        self.host.run("systemctl", "default")
        if startup_script:
            self.run_startup_script()

    def run_startup_script(self):
        self.host.run("rm", "-f", "/run/startup-script")
        self.host.append("/run/startup-script", self.worker.metadata["startup-script"], "700")
        command = "exec /run/startup-script >>/var/log/startup-script.log 2>&1"
        self.script_began = time.time()
        self.boots.append(self.host.spawn("sh", "-c", command, env=self.metadata.environment))

    def reboot(self, **options):
        self.host.power_off()
        self.host.power_on()
        self.boot(**options)

    def boot_status(self):
        return self.boots[-1].wait(60)

    def logs(self):
        return self.host.run(
            "sh", "-c", "tail -n 8 /var/log/startup-script.log /var/log/slurm*.log", check=False
        )


class Vms:
    """The emulator's `machines`. Hosts of the pools in `chipless` come up with no chips.

    Once `bare` is set, new hosts are like Google's: they have no Slurm, munge, key or package source.
    """

    def __init__(self, rack, exports, chipless=(), bare=False):
        self.cloud, self.running, self.bare = None, {}, bare
        self._rack, self._exports, self._chipless = rack, exports, chipless
        self._thread, self._work = ThreadPoolExecutor(1), []

    def boot(self, workers):
        self._work.append(self._thread.submit(self._boot, workers, time.monotonic()))

    def halt(self, workers):
        self._work.append(self._thread.submit(self._halt, workers))

    def give_notice(self, workers):
        for worker in workers:
            self.running[worker.address].metadata.set("preempted", "TRUE")

    def shut_down(self, workers):
        for worker in workers:
            self.running[worker.address].host.spawn("systemctl", "poweroff")

    def of(self, slice_name):
        """In worker order."""
        for work in list(self._work):
            work.result(60)
        found = [vm for vm in list(self.running.values()) if vm.worker.slice_name == slice_name]
        return sorted(found, key=lambda vm: vm.worker.number)

    def close(self):
        self._thread.shutdown(cancel_futures=True)
        self._halt([vm.worker for vm in self.running.values()])
        for work in self._work:
            assert work.cancelled() or not work.result()

    def _boot(self, workers, asked):
        # Slurm takes a node as resumed only if it booted after the request, and compares whole seconds.
        time.sleep(max(0, asked + 3.5 - time.monotonic()))
        made = [Vm(self._rack, self.cloud, worker, self._exports, workers, self.bare) for worker in workers]
        for vm in made:
            self.running[vm.worker.address] = vm
            vm.boot(chips=0 if vm.worker.labels["slurm-tpu-pool"] in self._chipless else 4)

    def _halt(self, workers):
        for worker in workers:
            if vm := self.running.pop(worker.address, None):
                vm.host.power_off()
                vm.metadata.close()
