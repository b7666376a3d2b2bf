# Copy each line of your grant into a quota; docs/quotas.md explains them. slurm-tpu cannot check them with Google.
quotas:
  grant:
    generation: v6e             # EDIT
    zones: &granted [europe-west4-a, us-east1-d]    # EDIT: exactly the zones of the grant
    capacity: spot              # EDIT: or on-demand. Any other kind is billed
    chips: 64                   # EDIT: in each zone. On v4 and v5p, two cores make a chip
    expires: $today         # EDIT: the grant's last day, in UTC. After it, no slice is created
    free: true

# With a budget of 0, nothing but free chips is ever created. Google still bills buckets, disks and traffic.
budget:
  monthly: 0
  when_reached: requeue         # a job that ran on after the grant's last day would be billed

pools:
  v6e:
    accelerator: v6e            # EDIT: the generation, as above
    sizes: [4, 8, 16, 32, 64]   # a partition for each, sharing the chips: sbatch -p v6e-16 train.sh
    zones: *granted
    capacity: spot              # EDIT: as above
    wait_for_capacity: 0        # 0 fails at once in a stockout; a time such as 6h waits in Google's queue
    idle_time: 10m              # an idle slice goes after this long, or when another size needs its chips
    service_account:            # `slurm-tpu setup` creates it, with few rights: every job can use it
      email: tpu-worker@my-project.iam.gserviceaccount.com      # EDIT: the project's id
    partition:
      MaxTime: 2-00:00:00       # Slurm needs time limits to keep chips for a large job
    # network:
    #   network: tpu-net        # needs a subnet in each region, with Private Google Access
