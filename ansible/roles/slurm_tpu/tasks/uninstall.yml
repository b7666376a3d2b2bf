---
- name: See whether the directory is our virtualenv
  ansible.builtin.stat:
    path: "{{ slurm_tpu_stamp }}"
  register: slurm_tpu_stamp_file

- name: Remove the command and its virtualenv
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ slurm_tpu_link }}"
    - "{{ slurm_tpu_prefix }}"
  when: slurm_tpu_stamp_file.stat.exists
  diff: false
