---
slurm_tpu_controller_service: slurm-tpu-sync.service
slurm_tpu_controller_source: "{{ slurm_tpu_controller_slurm_conf | dirname }}/slurm-tpu.yaml"
slurm_tpu_controller_files:
  service: "{{ slurm_tpu_controller_unit_dir }}/{{ slurm_tpu_controller_service }}"
  logrotate: "{{ slurm_tpu_controller_logrotate_dir }}/slurm-tpu"
slurm_tpu_controller_environment:
  SLURM_CONF: "{{ slurm_tpu_controller_slurm_conf }}"

slurm_tpu_controller_can_try: "{{ slurm_tpu_python_installed is not changed }}"
# A dry run points these two at its scratch directory.
slurm_tpu_controller_program: "{{ slurm_tpu_controller_trial_virtualenv | default(slurm_tpu_prefix) }}/bin/slurm-tpu"
slurm_tpu_controller_arguments:
  - --config={{ slurm_tpu_controller_trial_config | default(slurm_tpu_controller_source) }}
  - --program-dir={{ slurm_tpu_prefix }}/bin
slurm_tpu_controller_verb: "{{ ['plan'] if ansible_check_mode else ['apply'] + slurm_tpu_controller_waiting }}"
slurm_tpu_controller_waiting: >-
  {{ ['--drain', '--drain-timeout=' ~ slurm_tpu_controller_drain_timeout] if slurm_tpu_controller_drain | bool else [] }}
slurm_tpu_controller_outcome: "{{ slurm_tpu_controller_applied.stdout | from_json }}"

slurm_tpu_controller_bundle_record: "{{ slurm_tpu_controller_slurm_conf | dirname }}/slurm-tpu.bundle.json"
# With worker.packages or worker.slurm_prefix, the command says that no bundle is needed.
slurm_tpu_controller_bundle_failed: >-
  {{ slurm_tpu_controller_uploaded.rc != 0
     and 'workers get their Slurm from worker.' not in slurm_tpu_controller_uploaded.stderr }}
