---
- name: See whether workers already get a bundle
  ansible.builtin.stat:
    path: "{{ slurm_tpu_controller_bundle_record }}"
  register: slurm_tpu_controller_recorded

- name: Install what packing needs
  ansible.builtin.import_role:
    name: slurm_tpu
    tasks_from: patchelf
  when: slurm_tpu_controller_bundle_archive == ''

- name: Copy the bundle that was packed elsewhere
  ansible.builtin.copy:
    src: "{{ slurm_tpu_controller_bundle_archive }}"
    dest: "{{ slurm_tpu_prefix }}/bundle.tar.gz"
    mode: "0644"
  diff: false
  when: slurm_tpu_controller_bundle_archive != ''

- name: Upload the bundle
  ansible.builtin.command:
    argv: >-
      {{ [slurm_tpu_controller_program, 'bundle', '--upload', '--config=' ~ slurm_tpu_controller_source]
         + (['--from=' ~ slurm_tpu_prefix ~ '/bundle.tar.gz'] if slurm_tpu_controller_bundle_archive else []) }}
  environment: "{{ slurm_tpu_controller_environment }}"
  register: slurm_tpu_controller_uploaded
  changed_when: slurm_tpu_controller_uploaded.stdout is search('(?m)^uploaded ')
  # A config that names no source of Slurm may count on the image's, and have no bucket.
  failed_when:
    - slurm_tpu_controller_bundle_failed | bool
    - >-
      slurm_tpu_controller_bundle == 'always' or slurm_tpu_controller_recorded.stat.exists
      or slurm_tpu_controller_bundle_archive != ''

- name: Say that the workers have no bundle
  ansible.builtin.debug:
    msg:
      - There is no bundle, so only workers whose image has Slurm can join.
      - "{{ slurm_tpu_controller_uploaded.stderr }}"
      - Put that right and run this again, or set slurm_tpu_controller_bundle to never.
  when: slurm_tpu_controller_bundle_failed | bool
