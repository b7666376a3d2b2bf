---
slurm_tpu_wheel: "{{ query('ansible.builtin.fileglob', slurm_tpu_dist ~ '/slurm_tpu-*.whl') | join(' ') }}"
slurm_tpu_prefix: /opt/slurm-tpu
slurm_tpu_link: /usr/local/bin/slurm-tpu
slurm_tpu_python: "{{ slurm_tpu_systems[ansible_facts.os_family].python }}"
slurm_tpu_os_packages: "{{ slurm_tpu_systems[ansible_facts.os_family].packages }}"
slurm_tpu_pip_args: ""
