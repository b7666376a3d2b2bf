---
slurm_tpu_dist: "{{ role_path | dirname | dirname | dirname }}/dist"
# The checksum of the wheel that was last installed in full.
slurm_tpu_stamp: "{{ slurm_tpu_prefix }}/.installed"
slurm_tpu_checksum: "{{ slurm_tpu_wheel_file.stat.checksum }}"
# Ansible's pip module needs `packaging`. Rocky 9's own Python is too old for us.
slurm_tpu_systems:
  Debian:
    python: python3
    packages: [python3-venv, python3-packaging]
  RedHat:
    python: python3.12
    packages: [python3.12, python3-packaging]
