# Settings for slurm-tpu. Change the lines marked EDIT, then run `slurm-tpu validate`.
# docs/configuration.md describes every key. Durations are written as 90s, 10m or 1h30m.

$cluster # labels slices as this cluster's, so keep it unique in the project
project: my-project             # EDIT: the Google Cloud project's id

# The site's Slurm. Its own power-saving programs, named as other_resume_program and so on, keep its nodes.
slurm:
$slurm  # fast_start: true              # starts a job up to 30s sooner; see docs/slurm.md for what it costs other jobs

# How a TPU host becomes a Slurm node. It gets Slurm from `slurm-tpu bundle`, and the key from the controller.
worker:
$hosts  # mounts:
  #   - {source: "files.internal:/home", target: /home}

$pools
