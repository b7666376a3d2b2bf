---
argument_specs:
  main:
    short_description: Pack a compute node's Slurm for the workers, where the controller lacks a part of it
    description: The node gets the package, but no config and no credentials. See the slurm_tpu role's variables.
    options:
      slurm_tpu_packer_archive:
        type: path
        description: Where the bundle goes, on the machine that runs Ansible. By default beside the inventory.
      slurm_tpu_packer_slurm_conf:
        type: path
        default: /etc/slurm/slurm.conf
        description: The node's slurm.conf. A configless node's is found without it.
