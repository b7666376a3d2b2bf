---
- name: Apply the config
  ansible.builtin.import_tasks: apply.yml

- name: Render the service and the log's rotation
  ansible.builtin.command:
    argv: "{{ [slurm_tpu_controller_program, 'render', '--print', item] + slurm_tpu_controller_arguments }}"
  environment: "{{ slurm_tpu_controller_environment }}"
  loop: "{{ slurm_tpu_controller_files | list }}"
  register: slurm_tpu_controller_rendered
  check_mode: false
  changed_when: false

- name: Create logrotate's directory
  ansible.builtin.file:
    path: "{{ slurm_tpu_controller_logrotate_dir }}"
    state: directory
    mode: u+rwx

# With the wheel's checksum in the unit, an upgrade restarts the service even if its first run failed half-way.
- name: Install the service and the log's rotation
  ansible.builtin.copy:
    content: |
      {{ item.stdout }}
      # From the wheel {{ slurm_tpu_checksum }}
    dest: "{{ slurm_tpu_controller_files[item.item] }}"
    mode: "0644"
  loop: "{{ slurm_tpu_controller_rendered.results }}"
  loop_control:
    label: "{{ item.item }}"
  register: slurm_tpu_controller_installed

- name: Run the service
  ansible.builtin.systemd_service:
    name: "{{ slurm_tpu_controller_service }}"
    enabled: true
    state: "{{ 'restarted' if slurm_tpu_controller_installed is changed else 'started' }}"
    daemon_reload: "{{ slurm_tpu_controller_installed is changed }}"
  # A dry run has not written the unit, so systemd may not know it.
  when: not (ansible_check_mode and slurm_tpu_controller_installed is changed)
