---
- name: See what is installed
  ansible.builtin.stat:
    path: "{{ item }}"
  loop:
    - "{{ slurm_tpu_controller_files.service }}"
    - "{{ slurm_tpu_controller_slurm_conf | dirname }}/slurm-tpu.conf"
    - "{{ slurm_tpu_controller_slurm_conf | dirname }}/.slurm-tpu.journal"
  register: slurm_tpu_controller_found

# This comes first: while a slice exists it refuses, and the service must go on looking after that slice.
- name: Restore Slurm's files
  ansible.builtin.include_tasks: apply.yml
  vars:
    slurm_tpu_controller_flags: [--uninstall]
  when: slurm_tpu_controller_found.results[1:] | selectattr('stat.exists') | list != []

- name: Stop the service
  ansible.builtin.systemd_service:
    name: "{{ slurm_tpu_controller_service }}"
    enabled: false
    state: stopped
  when: slurm_tpu_controller_found.results[0].stat.exists

- name: Remove the service, the log's rotation, the config and the bundle's record
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: >-
    {{ slurm_tpu_controller_files.values() | list + [slurm_tpu_controller_source, slurm_tpu_controller_bundle_record] }}

- name: Have systemd forget the service
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: slurm_tpu_controller_found.results[0].stat.exists

- name: Remove the package
  ansible.builtin.import_role:
    name: slurm_tpu
    tasks_from: uninstall
