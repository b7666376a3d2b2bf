"""The recipes of docs/researchers.md, taken from the page and run by an ordinary user on booted hosts."""

import json
import os
import pty
import re
import select
import sys
import sysconfig
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from tests.support.failure_logs import logs_on_failure
from tests.support.hosts import NETWORK, PATH
from tests.support.racked import ZONE, RackedSite
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.root, pytest.mark.long, pytest.mark.xdist_group("recipes")]

PAGE = Path(__file__).parents[2] / "docs" / "researchers.md"
EMPTY_ZONE = "us-east5-a"
POOLS = {"v6e16": {"accelerator": "v6e-16", "api": "tpu", "zones": [EMPTY_ZONE, ZONE]}}
WORKER = {"script": "while [ -e /home/hold-the-boot ]; do sleep 0.2; done"}
HOSTS = [f"v6e16-0-{number}" for number in range(4)]
PROMPT = "v6e16-0-0$ "
FILES = {
    ".bashrc": "PS1='${SLURMD_NODENAME}$ '",
    "train.py": """\
import os, sys
words = ["trained", os.environ["SLURMD_NODENAME"], *sys.argv[1:], os.environ.get("PJRT_DEVICE", "")]
sys.stdout.write(" ".join(words).strip() + "\\n")
""",
    "config.yaml": "rate: 1",
    "app.py": """\
import logging, os
import hydra

@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    rank = f"{os.environ['SLURM_PROCID']}/{os.environ['SLURM_NTASKS']}"
    logging.info("trained %s %s %s", os.environ["SLURMD_NODENAME"], rank, config.rate)

main()
""",
}


def section(heading):
    return re.search(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", PAGE.read_text())[1]


def recipe(heading):
    (code,) = re.findall(r"(?ms)^```\w+\n(.*?)^```", section(heading))
    return code


def typed(heading, prompt):
    (line,) = (it for it in recipe(heading).splitlines() if it.startswith(prompt))
    return line.removeprefix(prompt)


def trained(output):
    return sorted(re.findall(r"trained (v6e16[^\r\n]*)", output))


class Login:
    """ada on the login node, with the tests' Python environment active."""

    def __init__(self, site):
        self.site = site
        self.environment = ("env", "--chdir=/home/ada", f"PATH={sysconfig.get_path('scripts')}:{PATH}")

    def run(self, *command, **options):
        return self.site.run(*self.environment, *command, user="ada", **options)

    def write(self, name, text):
        self.run("sh", "-c", 'cat >"$0"', name, input=text)

    def sbatch(self, script):
        """The output of the job, or of all the tasks of the array."""
        self.write("job.sh", script)
        job = self.run("sbatch", "--parsable", "job.sh").strip()
        assert set(self.wait_for_jobs(job)) == {"COMPLETED"}
        return self.run("sh", "-c", f"cat slurm-{job}[._]*")

    def wait_for_jobs(self, job):
        wait_for(lambda: not self.run("squeue", "-h", "--me"), timeout=120)
        return self.run("squeue", "-h", "--states=all", f"--jobs={job}", "-o%T").split()

    @property
    def last_job(self):
        return max(self.run("squeue", "-h", "--me", "--states=all", "-o%F").split(), key=int)


class Terminal:
    def __init__(self, ada, line):
        self._keys, screen = pty.openpty()
        self._unread = ""
        env = {"SLURM_CONF": str(ada.site.cluster.slurm_conf), "HOME": "/home/ada", "TERM": "dumb"}
        command = (*ada.environment, "setsid", "--ctty", "--wait", "sh", "-c", line)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        self.process = ada.site.controller.spawn(*command, user="ada", env=env, **streams)
        os.close(screen)

    def type(self, line):
        os.write(self._keys, f"{line}\n".encode())

    def read_until(self, pattern):
        """What has appeared since the last call, up to the end of the pattern."""

        def found():
            if select.select([self._keys], [], [], 0)[0]:
                self._unread += (text := os.read(self._keys, 65536).decode())
                sys.stdout.write(text)
            return re.search(pattern, self._unread)

        end = wait_for(found, f"{pattern} on the terminal", timeout=120, interval=0.05).end()
        shown, self._unread = self._unread[:end], self._unread[end:]
        return shown

    def close(self):
        os.close(self._keys)


@pytest.fixture(scope="module")
def running_site(tmp_path_factory, request):
    if not (find_spec("hydra") and find_spec("jupyterlab")):
        pytest.fail("Hydra and JupyterLab are needed: run `pip install --editable '.[recipes]'`")
    failures = request.session.testsfailed
    with ExitStack() as stack:
        site = RackedSite(stack, tmp_path_factory.mktemp("disks"), POOLS, WORKER)
        stack.enter_context(logs_on_failure(site.logs))
        site.cloud.stockout(EMPTY_ZONE)
        site.start_slurmctld(site.controller)
        for name, text in FILES.items():
            Login(site).write(name, text)
        yield site
        if request.session.testsfailed == failures:
            site.prove_it_still_works("v6e16")


@pytest.fixture
def ada(running_site):
    yield Login(running_site)
    running_site.run("rm", "-f", "/home/hold-the-boot")
    running_site.run("scancel", "--user=ada")


def test_a_shell_hears_of_its_slice_and_runs_a_program_on_every_host(ada):
    ada.site.run("touch", "/home/hold-the-boot")
    with closing(Terminal(ada, typed("A shell", "$ "))) as terminal:
        waiting = terminal.read_until("is booting.*\n")
        ada.site.run("rm", "/home/hold-the-boot")
        terminal.read_until(re.escape(PROMPT))
        terminal.type(typed("A shell", PROMPT))
        output = terminal.read_until(re.escape(PROMPT))
        terminal.type("exit")
        assert terminal.process.wait(60) == 0

    told = [line for line in waiting.splitlines() if "slurm-tpu:" in line]
    assert told == [line for line in recipe("A shell").splitlines() if line.startswith("srun:")]
    assert trained(output) == HOSTS
    assert ada.wait_for_jobs(ada.last_job) == ["COMPLETED"]


def run_cell(server, token, code):
    """What it prints, in a new kernel."""
    import websocket

    kernel = requests.post(f"http://{server}/api/kernels?{token}", timeout=60).json()["id"]
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "", "username": "", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    url, printed = f"ws://{server}/api/kernels/{kernel}/channels?{token}", ""
    with closing(websocket.create_connection(url, timeout=120)) as channels:
        channels.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
        while True:
            reply = json.loads(channels.recv())
            printed += reply["content"].get("text", "")
            if reply["parent_header"].get("msg_id") == "1" and reply["content"] == {
                "execution_state": "idle"
            }:
                return printed


def test_jupyter_asks_for_its_token_and_a_cell_runs_a_program_on_every_host(ada, own_hosts):
    own_hosts(NETWORK)
    with closing(Terminal(ada, typed("A shell", "$ "))) as terminal:
        terminal.read_until(re.escape(PROMPT))
        terminal.type(typed("Jupyter", PROMPT))
        url = urlsplit(terminal.read_until(r"http://10\.\S+token=\w+\s").split()[-1])
        assert url.netloc == ada.site.show("node", HOSTS[0], "NodeAddr") + ":8888"

        tunnel = {"headers": {"Host": "localhost:8888"}, "timeout": 60}
        assert "JupyterLab" in requests.get(url.geturl(), **tunnel).text
        assert requests.get(f"http://{url.netloc}/api/contents", **tunnel).status_code == 403
        cell = re.search(r"`(!.*?)`", section("Jupyter"))[1]
        assert trained(run_cell(url.netloc, url.query, cell)) == HOSTS


def test_an_array_gives_each_rate_the_whole_slice_and_keeps_it_warm(ada):
    output = ada.sbatch(recipe("A sweep as an array"))

    rates = ("1e-3", "1e-4", "3e-4")
    assert trained(output) == [f"{host} --rate {rate}" for host in HOSTS for rate in rates]
    assert [len(vm.boots) for vm in ada.site.vms.of("lab-v6e16-0")] == [1, 1, 1, 1]
    assert [it for it in ada.site.cloud.deletions() if it.location == ZONE] == []


def printed_by(ada, program):
    ada.write("launch.py", program)
    last_line = ada.run("python3", "launch.py").splitlines()[-1]
    assert ada.wait_for_jobs(ada.last_job) == ["COMPLETED"]
    return last_line


def test_submitit_with_its_defaults_joins_every_host_of_a_slice(ada):
    assert printed_by(ada, recipe("submitit")) == "4"  # Each host's CPU is one device.


def test_submitit_with_a_node_count_has_the_result_of_every_host(ada):
    program = recipe("submitit").replace('"v6e16"', '"v6e16", nodes=4').replace(".result()", ".results()")
    assert printed_by(ada, program.replace("jax.device_count", "jax.process_index")) == "[0, 1, 2, 3]"


def test_hydra_with_its_defaults_runs_each_setting_on_every_host_of_a_slice(ada):
    ada.run("bash", "-ec", recipe("Hydra"))

    assert ada.wait_for_jobs(ada.last_job) == ["COMPLETED", "COMPLETED"]
    for number, rate in enumerate(("0.0001", "0.0003")):
        log = ada.run("sh", "-c", f"cat multirun/*/*/{number}/app.log")
        assert trained(log) == [f"{host} {rank}/4 {rate}" for rank, host in enumerate(HOSTS)]


def test_pytorchs_line_starts_one_process_on_each_host_and_names_its_device(ada):
    assert trained(ada.sbatch(recipe("PyTorch/XLA"))) == [f"{host} TPU" for host in HOSTS]


def test_the_bucket_is_that_of_the_region_which_had_capacity(ada):
    output = ada.sbatch(recipe("Data in the slice's region"))
    assert trained(output) == [f"{host} --data gs://my-data-europe-west4/imagenet" for host in HOSTS]


def test_a_command_beside_a_job_shows_which_host_has_lost_its_process(ada):
    script = "slurm-tpu run -- sh -c 'echo up; [ $SLURM_PROCID = 1 ] || exec ./python3 600'"
    ada.run("cp", "/bin/sleep", "python3")
    job = ada.run("sbatch", "--parsable", "-p", "v6e16", "--wrap", script).strip()
    wait_for(lambda: ada.site.output(job).count("up") == 4)

    shown = ada.run("bash", "-c", typed("Beside a running job", "$ ").replace("1234", job), check=False)

    assert sorted(shown.splitlines()) == sorted(recipe("Beside a running job").splitlines()[1:])
