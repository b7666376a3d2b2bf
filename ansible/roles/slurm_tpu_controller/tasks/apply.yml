---
- name: Change Slurm's files, and have slurmctld take them
  ansible.builtin.command:
    argv: >-
      {{ [slurm_tpu_controller_program] + slurm_tpu_controller_verb + slurm_tpu_controller_arguments
         + slurm_tpu_controller_flags | default([]) + ['--json', '--diff'] }}
  environment: "{{ slurm_tpu_controller_environment }}"
  register: slurm_tpu_controller_applied
  check_mode: false
  changed_when: slurm_tpu_controller_applied.rc == 0 and slurm_tpu_controller_outcome.changed

- name: Show how they differ
  ansible.builtin.debug:
    msg: "{{ (slurm_tpu_controller_outcome.files | map(attribute='diff') | join).splitlines() }}"
  when: ansible_diff_mode and slurm_tpu_controller_applied is changed

- name: Fail where the real run would
  ansible.builtin.assert:
    that:
      - slurm_tpu_controller_outcome.obstacles == []
      - slurm_tpu_controller_outcome.jobs == [] or slurm_tpu_controller_drain | bool
    fail_msg: "In the way: {{ slurm_tpu_controller_outcome.obstacles + slurm_tpu_controller_outcome.jobs }}"
    quiet: true
  when: ansible_check_mode

# `apply` has given SlurmUser a copy of the key if it needs one. The key never passes through Ansible.
- name: Say how workers get the key
  ansible.builtin.debug:
    msg: "{{ slurm_tpu_controller_outcome.key.notes }}"
  when: slurm_tpu_controller_outcome.key.notes | default([]) != []
