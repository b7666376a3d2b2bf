---
slurm_tpu_packer_archive: "{{ inventory_dir }}/slurm-tpu-bundle.tar.gz"
slurm_tpu_packer_slurm_conf: /etc/slurm/slurm.conf
