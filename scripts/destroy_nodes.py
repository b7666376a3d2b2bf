#!/usr/bin/env python3
"""Delete a cluster's TPU slices. See --help."""

from slurm_tpu.cli.slurm_gcp.destroy_nodes import main

if __name__ == "__main__":
    main()
