---
argument_specs:
  main:
    short_description: Give a login node `slurm-tpu why`, `run` and `tensorboard`
    description: They ask only Slurm, so the node gets no config and no credentials. See the slurm_tpu role's variables.
    options: {}
