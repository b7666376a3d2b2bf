"""Watching the key's delivery on a `RackedSite`, and asking for the key as a job's user could."""

from tests.support.waiting import wait_for

ON_A_WORKER = "/etc/munge/munge.key /var/lib/slurm-tpu-worker/cluster.key /run/slurm-tpu/slurm.*"
# All that a job's user can do: the boot's own code, with the VM's own metadata and guest attributes.
ASK_AGAIN = """
import json, logging, sys
sys.path.insert(0, "/var/lib/slurm-tpu-worker")
from slurm_tpu.worker import handover, metadata

logging.basicConfig(level=logging.INFO, stream=sys.stdout)
server = metadata.Metadata(sys.argv[1], "")
invitation = handover.Invitation(**json.loads(server.get("attributes/" + handover.METADATA_KEY)))
print("got", len(handover.receive_key(invitation, server)), flush=True)
"""


def log_of(site):
    return (site.cluster.log_dir / "slurm-tpu.log").read_text()


def wait_for_the_hooks(site):
    """And for their children, which deliver the key."""
    wait_for(lambda: not site.run("pgrep", "-f", "slurm-tpu-resume", check=False))


def deliveries(site, slice_name):
    lines = (line.partition(f" {slice_name}: delivered the key to ")[2] for line in log_of(site).splitlines())
    return [address for line in lines if line for address in line.rpartition(": ")[2].split(", ")]


def ask_again(vm):
    """As a job's user, on a host whose slurmd does not hold the port. Returns once it listens."""
    user = ("setpriv", "--reuid=7001", "--regid=7001", "--clear-groups")
    command = f'cat {ON_A_WORKER} >/tmp/read 2>&-; exec python3 -uc "$0" {vm.metadata.host} >/tmp/asked 2>&1'
    process = vm.host.spawn(*user, "sh", "-c", command, ASK_AGAIN)
    wait_for(lambda: "waiting for the controller" in vm.host.run("cat", "/tmp/asked", check=False))
    return process


def lose_state_database(site):
    site.run("sh", "-ec", "rm /var/lib/slurm-tpu/ledger.db*")
