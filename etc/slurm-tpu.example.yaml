# yaml-language-server: $schema=slurm-tpu.schema.json
#
# A pool of each kind. `slurm-tpu init` prints a shorter start, and docs/configuration.md describes every key.

cluster: lab                            # with the project, decides which slices are ours
project: my-project

slurm:
  restart_command: sudo systemctl restart slurmctld     # before Slurm 23.11, new nodes need a restart
  fast_start: true                                      # jobs do not wait for Slurm's 30 s check
  # other_resume_program: /opt/site/wake                # gets the nodes that are not ours

sync:
  metrics_file: /var/lib/prometheus/node-exporter/slurm-tpu.prom

worker:
  mounts:
    - {source: "files.internal:/home", target: /home}
    - {source: "files.internal:/shared", target: /shared, options: ro}
  bundle: gs://my-bucket/slurm          # where `slurm-tpu bundle --upload` puts this cluster's Slurm
  skip_node_scripts: true               # the site's Prolog and Epilog are written for other hardware
  # key: {file: /shared/secure/munge.key}       # without this, the controller delivers the key

x-common: &common                       # x- keys are ignored, so they can hold what pools share
  network:
    subnetwork: tpu-subnet              # no public addresses, so it needs Private Google Access
  service_account:
    email: tpu-worker@my-project.iam.gserviceaccount.com    # every job can use it: grant it little
  labels: {team: research}

pools:
  # One host for development. It is stopped when idle, which keeps its disk.
  dev:
    <<: *common
    accelerator: v5e-4
    zones: europe-west4-b
    slices: 2
    when_idle: stop
    idle_time: 30m
    partition: {MaxTime: "8:00:00"}
    mounts:
      - {source: "files.internal:/scratch", target: /scratch}

  # Spot slices from the first zone that has any. A preempted job is requeued.
  v6e16:
    <<: *common
    accelerator: v6e-16
    zones: [us-east5-a, us-east5-b]
    slices: 8
    slices_per_job: 2                   # multislice
    capacity: spot
    price_per_chip_hour: 1.00           # your own price, for `slurm-tpu usage`

  # Reserved slices, of which one is always up.
  v5p256:
    <<: *common
    accelerator: v5p
    topology: 4x4x8
    zones: us-east5-a
    slices: 2
    static_slices: 1
    capacity: reserved
    reservation: my-reservation
    partition: {AllowAccounts: [pretraining, evaluation]}

  # TPU7x comes through Compute Engine. Flex-start waits for capacity, then keeps it for a bounded time.
  tpu7x32:
    <<: *common
    accelerator: tpu7x-32
    zones: us-central1-c
    capacity: flex-start
    wait_for_capacity: 6h
    max_run_time: 3d
    boot_disk: {size_gb: 200}
