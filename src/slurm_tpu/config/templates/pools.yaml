pools:
  v6e16:                        # also the partition's name: sbatch -p v6e16 train.sh
    accelerator: v6e-16         # EDIT: or a generation such as v5p, with `topology: 4x4x8`
    zones: [europe-west4-a]     # EDIT: where you have quota, in order of preference
    slices: 1                   # the most at once; none exists until a job needs it
    capacity: on-demand         # or spot, reserved, flex-start
    wait_for_capacity: 0        # 0 fails at once in a stockout; a time such as 6h waits in Google's queue
    idle_time: 10m              # a slice is deleted after this long without a job
    service_account:            # `slurm-tpu setup` creates it, with few rights: every job can use it
      email: tpu-worker@my-project.iam.gserviceaccount.com      # EDIT: the project's id
    # network:
    #   subnetwork: tpu-subnet  # must reach the controller, and have Private Google Access
    # partition:
    #   MaxTime: 2-00:00:00
