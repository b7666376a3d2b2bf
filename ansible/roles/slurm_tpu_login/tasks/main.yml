---
- name: Install the package
  ansible.builtin.import_role:
    name: slurm_tpu

- name: Check that the command starts
  ansible.builtin.command:
    argv: ["{{ slurm_tpu_link }}", why, --help]
  changed_when: false
