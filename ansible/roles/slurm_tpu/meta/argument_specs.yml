---
argument_specs:
  main:
    short_description: Install the slurm-tpu package in a virtualenv of its own
    options:
      slurm_tpu_wheel:
        type: str
        description: The wheel, on the machine that runs Ansible. By default the one in the checkout's dist/.
      slurm_tpu_prefix: &prefix
        type: path
        default: /opt/slurm-tpu
        description: The virtualenv. Uninstalling removes the whole directory.
      slurm_tpu_link: &link
        type: path
        default: /usr/local/bin/slurm-tpu
        description: A link to the command, on everyone's PATH.
      slurm_tpu_python:
        type: str
        description: Python 3.10 or later. By default python3, or python3.12 on Rocky.
      slurm_tpu_os_packages:
        type: list
        elements: str
        description: The system's packages that provide that Python with its venv module.
      slurm_tpu_pip_args:
        type: str
        default: ""
        description: More arguments for pip, such as `--no-index --find-links /srv/wheels`.
  uninstall:
    short_description: Remove the package
    options:
      slurm_tpu_prefix: *prefix
      slurm_tpu_link: *link
