---
- name: Pack Slurm on a compute node, if the inventory names one
  hosts: "{{ groups.slurm_packers | default([]) | first | default('!all') }}"
  become: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  any_errors_fatal: true
  roles:
    - slurm_tpu_packer

- name: Install slurm-tpu on the controller
  hosts: slurm_controllers
  become: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  serial: 1
  any_errors_fatal: true
  roles:
    - slurm_tpu_controller

- name: Give researchers their commands
  hosts: slurm_logins
  become: true
  gather_subset: ["!all", "!min", distribution, pkg_mgr]
  roles:
    - slurm_tpu_login
