---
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
