#!/usr/bin/env python3
"""Delete a cluster's unused resource policies and instance templates. See --help."""

from slurm_tpu.cli.slurm_gcp.destroy_resource_policies import main

if __name__ == "__main__":
    main()
