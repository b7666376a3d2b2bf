"""The real `ansible-playbook`, aimed at a private cluster's directory and nothing else on this machine."""

import os
import re
import sys
import zipfile
from pathlib import Path

import yaml

from tests.support import sync_systemctl
from tests.support.packaging import CHECKOUT, build_wheel, copy_dependencies

# A virtualenv that finds pip and our dependencies already there, so that nothing is downloaded.
_PYTHON = """#!/bin/sh -e
{python} "$@" --without-pip
echo {dependencies} > "$(echo "$3"/lib/python*/site-packages)/dependencies.pth"
printf '#!/bin/sh\\nexec %s/bin/python -m pip "$@"\\n' "$3" > "$3/bin/pip"
chmod +x "$3/bin/pip"
ln -sf {patchelf} "$3/bin/patchelf"
"""


class Deployment:
    def __init__(self, lab):
        self.lab, self.dir = lab, lab.dir / "ansible"
        self.units, self.config = self.dir / "systemd", self.dir / "slurm-tpu.yaml"
        self.unit = self.units / "slurm-tpu-sync.service"
        self.units.mkdir(parents=True)
        self._script(
            self.units / "systemctl", f"#!{sys.executable}\n{Path(sync_systemctl.__file__).read_text()}"
        )
        self._script(
            self.dir / "python",
            _PYTHON.format(
                python=Path(sys.executable).resolve(),
                patchelf=Path(sys.executable).with_name("patchelf"),
                dependencies=copy_dependencies(self.dir / "dependencies"),
            ),
        )
        self._wheel = build_wheel(CHECKOUT, self.dir)
        self._write_inventory()

    def root_of(self, host):
        return self.dir / "hosts" / host

    def play(self, playbook, *args):
        """The CompletedProcess, with `changed` as the number of changes on each host."""
        environment = {
            "PATH": f"{self.units}{os.pathsep}{self.lab.environ['PATH']}",
            "ANSIBLE_CONFIG": str(CHECKOUT / "ansible/ansible.cfg"),
            "ANSIBLE_HOME": str(self.dir / "home"),
            "ANSIBLE_REMOTE_TMP": str(self.dir / "home/remote"),
            "ANSIBLE_PIPELINING": "1",
            "SLURM_CONF": "/the/role/must/set/this",
            "LC_ALL": "C.UTF-8",
        }
        command = [
            "ansible-playbook",
            "-i",
            self.dir / "inventory.yml",
            CHECKOUT / "ansible" / playbook,
            *args,
        ]
        done = self.lab.attempt(*command, env=environment, timeout=280)
        recap = re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+)", done.stdout, re.MULTILINE)
        done.changed = {host: int(number) for host, number in recap}
        return done

    def succeed(self, playbook, *args):
        done = self.play(playbook, *args)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr
        return done

    def add_to_wheel(self, name):
        """Makes it another build of the same version."""
        with zipfile.ZipFile(self._wheel, "a") as wheel:
            wheel.writestr(name, "")

    def add_packer(self):
        inventory = yaml.safe_load((self.dir / "inventory.yml").read_text())
        conf = {"slurm_tpu_packer_slurm_conf": str(self.lab.cluster.slurm_conf)}
        inventory["slurm_packers"] = {"hosts": self._host("node"), "vars": conf}
        (self.dir / "inventory.yml").write_text(yaml.safe_dump(inventory))

    def stop_service(self):
        self.lab.attempt(self.units / "systemctl", "stop")

    def _host(self, name):
        (self.root_of(name) / "bin").mkdir(parents=True)
        prefix, link = self.root_of(name) / "opt", self.root_of(name) / "bin/slurm-tpu"
        return {name: {"slurm_tpu_prefix": str(prefix), "slurm_tpu_link": str(link)}}

    def _write_inventory(self):
        common = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "slurm_tpu_wheel": str(self._wheel),
            "slurm_tpu_python": str(self.dir / "python"),
            "slurm_tpu_os_packages": [],
            "slurm_tpu_pip_args": "--no-index --no-cache-dir",
        }
        controller = {
            "slurm_tpu_controller_config": str(self.config),
            "slurm_tpu_controller_slurm_conf": str(self.lab.cluster.slurm_conf),
            "slurm_tpu_controller_unit_dir": str(self.units),
            "slurm_tpu_controller_logrotate_dir": str(self.root_of("ctl") / "logrotate.d"),
        }
        inventory = {
            "all": {"vars": common},
            "slurm_controllers": {"hosts": self._host("ctl"), "vars": controller},
            "slurm_logins": {"hosts": self._host("login")},
        }
        (self.dir / "inventory.yml").write_text(yaml.safe_dump(inventory))

    @staticmethod
    def _script(path, text):
        path.write_text(text)
        path.chmod(0o755)
