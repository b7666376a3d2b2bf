---
# The service has only just started, and may not have finished its first reconcile.
- name: Run doctor
  ansible.builtin.command:
    argv: ["{{ slurm_tpu_controller_program }}", doctor]
  environment: "{{ slurm_tpu_controller_environment }}"
  register: slurm_tpu_controller_doctor
  changed_when: false
  # To doctor a sync that does not run is only a warning, but this role has just started it.
  failed_when: slurm_tpu_controller_doctor.rc != 0 or slurm_tpu_controller_doctor.stdout is search('(?m)^warn +sync ')
  until: slurm_tpu_controller_doctor is not failed
  retries: 5
  delay: 5

- name: Show what doctor found
  ansible.builtin.debug:
    var: slurm_tpu_controller_doctor.stdout_lines
