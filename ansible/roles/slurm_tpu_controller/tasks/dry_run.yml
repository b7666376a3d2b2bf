---
# Only slurm-tpu can say what it would do to Slurm's files, so it runs from a scratch directory.
- name: Say why Slurm's files cannot be shown
  ansible.builtin.debug:
    msg: To see the changes to Slurm's files, first install {{ slurm_tpu_os_packages | join(', ') }}.
  when: not slurm_tpu_controller_can_try

- name: Try the config out
  when: slurm_tpu_controller_can_try
  block:
    - name: Make a scratch directory
      ansible.builtin.tempfile:
        state: directory
        prefix: slurm-tpu-dry-run-
      register: slurm_tpu_controller_scratch
      check_mode: false
      changed_when: false

    - name: Copy the config there
      ansible.builtin.copy:
        src: "{{ slurm_tpu_controller_config }}"
        dest: "{{ slurm_tpu_controller_scratch.path }}/slurm-tpu.yaml"
        mode: "0600"
      check_mode: false
      changed_when: false
      diff: false

    - name: Install the new package there
      ansible.builtin.include_role:
        name: slurm_tpu
        tasks_from: virtualenv
      vars:
        slurm_tpu_virtualenv: "{{ slurm_tpu_controller_scratch.path }}"
      when: slurm_tpu_drifted

    - name: Show what would be configured
      ansible.builtin.include_tasks: configure.yml
      vars:
        slurm_tpu_controller_trial_config: "{{ slurm_tpu_controller_scratch.path }}/slurm-tpu.yaml"
        slurm_tpu_controller_trial_virtualenv: >-
          {{ slurm_tpu_controller_scratch.path if slurm_tpu_drifted else slurm_tpu_prefix }}
  always:
    - name: Remove the scratch directory
      ansible.builtin.file:
        path: "{{ slurm_tpu_controller_scratch.path }}"
        state: absent
      when: slurm_tpu_controller_scratch.path is defined
      check_mode: false
      changed_when: false
      diff: false
