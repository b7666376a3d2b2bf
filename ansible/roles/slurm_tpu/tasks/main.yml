---
- name: Check what there is
  ansible.builtin.import_tasks: inspect.yml

- name: Install Python
  ansible.builtin.package:
    name: "{{ slurm_tpu_os_packages }}"
  when: slurm_tpu_os_packages | length > 0
  register: slurm_tpu_python_installed

- name: Install the wheel
  ansible.builtin.include_tasks: virtualenv.yml
  vars:
    slurm_tpu_virtualenv: "{{ slurm_tpu_prefix }}"
  when: slurm_tpu_drifted and not ansible_check_mode

- name: Note which wheel is installed
  ansible.builtin.copy:
    content: "{{ slurm_tpu_checksum }}"
    dest: "{{ slurm_tpu_stamp }}"
    mode: "0644"
  diff: false

- name: Put the command on the PATH
  ansible.builtin.file:
    src: "{{ slurm_tpu_prefix }}/bin/slurm-tpu"
    dest: "{{ slurm_tpu_link }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
