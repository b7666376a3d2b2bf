---
# Each role's variables are described in its meta/argument_specs.yml.
slurm_controllers:
  hosts:
    ctl.example.org:
  vars:
    slurm_tpu_controller_config: "{{ inventory_dir }}/slurm-tpu.yaml"

slurm_logins:
  hosts:
    login1.example.org:
    login2.example.org:

# Only if the controller lacks slurmd or a plugin that jobs need: one compute node packs the workers' Slurm.
# slurm_packers:
#   hosts:
#     node1.example.org:
