---
- name: Install the package
  ansible.builtin.import_role:
    name: slurm_tpu

- name: Copy the config, which has no effect until it is applied
  ansible.builtin.copy:
    src: "{{ slurm_tpu_controller_config }}"
    dest: "{{ slurm_tpu_controller_source }}"
    mode: "0644"
    validate: "{{ slurm_tpu_prefix | quote }}/bin/slurm-tpu validate %s"

- name: Give the workers this cluster's Slurm
  ansible.builtin.include_tasks: bundle.yml
  when: slurm_tpu_controller_bundle != 'never' and not ansible_check_mode

- name: Configure Slurm and the sync service
  ansible.builtin.include_tasks: "{{ 'dry_run.yml' if ansible_check_mode else 'configure.yml' }}"

- name: Check the installation
  ansible.builtin.include_tasks: doctor.yml
  when: not ansible_check_mode
