"""The real `ansible-playbook`, aimed at a private cluster's directory and nothing else on this machine."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement

from tests.support import sync_systemctl

CHECKOUT = Path(__file__).parents[2]

# A virtualenv that finds pip and our dependencies already there, so that nothing is downloaded.
_PYTHON = """#!/bin/sh -e
{python} "$@" --without-pip
echo {dependencies} > "$(echo "$3"/lib/python*/site-packages)/dependencies.pth"
printf '#!/bin/sh\\nexec %s/bin/python -m pip "$@"\\n' "$3" > "$3/bin/pip"
chmod +x "$3/bin/pip"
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
            _PYTHON.format(python=Path(sys.executable).resolve(), dependencies=self._dependencies()),
        )
        self._wheel = build_wheel(self.dir)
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

    def stop_service(self):
        self.lab.attempt(self.units / "systemctl", "stop")

    def _write_inventory(self):
        def host(name):
            (self.root_of(name) / "bin").mkdir(parents=True)
            prefix, link = self.root_of(name) / "opt", self.root_of(name) / "bin/slurm-tpu"
            return {name: {"slurm_tpu_prefix": str(prefix), "slurm_tpu_link": str(link)}}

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
            "slurm_controllers": {"hosts": host("ctl"), "vars": controller},
            "slurm_logins": {"hosts": host("login")},
        }
        (self.dir / "inventory.yml").write_text(yaml.safe_dump(inventory))

    def _dependencies(self):
        """Copies, since SlurmUser may have no way into the checkout."""
        target, source = self.dir / "dependencies", Path(sysconfig.get_path("purelib"))
        for name in {"pip", *_required("slurm-tpu")}:
            for file in metadata.files(name):
                if file.parts[0] != ".." and (source / file).is_file() and not (target / file).exists():
                    (target / file).parent.mkdir(parents=True, exist_ok=True)
                    try:
                        os.link(source / file, target / file)
                    except OSError:
                        shutil.copy2(source / file, target / file)
        return target

    @staticmethod
    def _script(path, text):
        path.write_text(text)
        path.chmod(0o755)


def build_wheel(folder):
    """From a copy, since a build leaves files beside its source."""
    source, junk = folder / "source", shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(CHECKOUT / "src", source / "src", ignore=junk)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", *offline, "--wheel-dir", folder, source]
    subprocess.run(command, check=True, timeout=120)
    return next(folder.glob("*.whl"))


def _required(name, extras=()):
    for requirement in map(Requirement, metadata.requires(name) or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": it}) for it in ("", *extras)):
            yield requirement.name
            yield from _required(requirement.name, requirement.extras)
