---
slurm_tpu_controller_slurm_conf: /etc/slurm/slurm.conf
slurm_tpu_controller_drain: false
slurm_tpu_controller_drain_timeout: 1h
slurm_tpu_controller_unit_dir: /etc/systemd/system
slurm_tpu_controller_logrotate_dir: /etc/logrotate.d
slurm_tpu_controller_bundle: auto
slurm_tpu_controller_bundle_archive: >-
  {{ inventory_dir ~ '/slurm-tpu-bundle.tar.gz' if groups.slurm_packers | default([]) else '' }}
