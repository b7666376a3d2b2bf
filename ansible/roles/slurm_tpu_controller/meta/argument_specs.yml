---
argument_specs:
  main:
    short_description: Install slurm-tpu on the host that runs slurmctld
    description: The package's own variables are those of the slurm_tpu role.
    options:
      slurm_tpu_controller_config:
        type: path
        required: true
        description: slurm-tpu.yaml, on the machine that runs Ansible. It is copied as it is.
      slurm_tpu_controller_slurm_conf: &slurm_conf
        type: path
        default: /etc/slurm/slurm.conf
        description: The cluster's slurm.conf. Our files go beside it.
      slurm_tpu_controller_drain:
        type: bool
        default: false
        description: Whether to wait for jobs that are in a change's way, instead of failing.
      slurm_tpu_controller_drain_timeout:
        type: str
        default: 1h
        description: How long to wait for them.
      slurm_tpu_controller_bundle:
        type: str
        choices: [auto, always, never]
        default: auto
        description:
          - Whether to run `slurm-tpu bundle --upload`, unless the config has worker.packages or worker.slurm_prefix.
          - With auto, a failure ends the play only if there has been a bundle, or if one was packed elsewhere.
      slurm_tpu_controller_bundle_archive:
        type: str
        description:
          - A bundle that was packed elsewhere, on the machine that runs Ansible. If empty, the controller packs its own.
          - By default it is the one that the group slurm_packers leaves beside the inventory, if there is such a group.
      slurm_tpu_controller_unit_dir: &unit_dir
        type: path
        default: /etc/systemd/system
        description: Where the sync service's unit goes.
      slurm_tpu_controller_logrotate_dir: &logrotate_dir
        type: path
        default: /etc/logrotate.d
        description: Where the log's rotation is set up.
  uninstall:
    short_description: Restore Slurm's files and remove the service, unless a slice exists
    options:
      slurm_tpu_controller_slurm_conf: *slurm_conf
      slurm_tpu_controller_unit_dir: *unit_dir
      slurm_tpu_controller_logrotate_dir: *logrotate_dir
