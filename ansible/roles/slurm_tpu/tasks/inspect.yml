---
- name: Find the wheel
  ansible.builtin.stat:
    path: "{{ slurm_tpu_wheel }}"
    follow: true
    checksum_algorithm: sha256
  delegate_to: localhost
  become: false
  register: slurm_tpu_wheel_file

- name: Require one wheel
  ansible.builtin.assert:
    that: slurm_tpu_wheel_file.stat.exists
    fail_msg: >-
      There must be exactly one wheel ({{ slurm_tpu_wheel | default('none found', true) }}). In the checkout, empty
      dist/ and run `python3 -m pip wheel --no-deps --ignore-requires-python --wheel-dir dist .`,
      or set slurm_tpu_wheel.
    quiet: true

- name: List the virtualenv's directory
  ansible.builtin.command:
    argv: [ls, -A, "{{ slurm_tpu_prefix }}"]
  register: slurm_tpu_there
  check_mode: false
  changed_when: false
  failed_when: false

- name: Require it to hold nothing else, since uninstalling removes it
  ansible.builtin.assert:
    that: slurm_tpu_there.stdout_lines == [] or 'pyvenv.cfg' in slurm_tpu_there.stdout_lines
    fail_msg: "{{ slurm_tpu_prefix }} is neither empty nor a virtualenv; set slurm_tpu_prefix to a new directory."
    quiet: true

- name: See which wheel is installed
  ansible.builtin.stat:
    path: "{{ slurm_tpu_stamp }}"
    checksum_algorithm: sha256
  register: slurm_tpu_stamp_file

- name: Compare the two
  ansible.builtin.set_fact:
    slurm_tpu_drifted: "{{ slurm_tpu_stamp_file.stat.checksum | default('') != slurm_tpu_checksum | hash('sha256') }}"
