from slurm_tpu.cli.main import main

main()
