---
- name: Take slurm-tpu out of Slurm
  hosts: slurm_controllers
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Uninstall from the controller
      ansible.builtin.import_role:
        name: slurm_tpu_controller
        tasks_from: uninstall

- name: Take the package off the other hosts
  hosts: "{{ ['slurm_logins'] + groups.slurm_packers | default([]) }}"
  become: true
  gather_facts: false
  tasks:
    - name: Uninstall the package
      ansible.builtin.import_role:
        name: slurm_tpu
        tasks_from: uninstall
