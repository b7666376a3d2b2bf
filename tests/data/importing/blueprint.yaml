blueprint_name: mixed
vars:
  project_id: research-123
  deployment_name: tpu-lab
  region: us-east5
  zone: $(vars.region)-a
  hosts: 8
deployment_groups:
  - group: primary
    modules:
      - id: network
        source: modules/network/vpc
      - id: old_nodeset
        source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset-tpu
        use: [network]
        settings:
          accelerator_config: {version: V5LITEPOD, topology: 2x4}
          tf_version: v2-alpha-tpuv5-lite
          node_count_dynamic_max: 3
          reserved: true
          service_account_email: tpu@$(vars.project_id).iam.gserviceaccount.com
      - id: flex_partition
        source: community/modules/compute/schedmd-slurm-gcp-v6-partition
        use: [flex_nodeset]
        settings: {partition_name: flex, is_default: true, suspend_time: 90}
      - id: flex_nodeset
        source: github.com/GoogleCloudPlatform/cluster-toolkit//community/modules/compute/schedmd-slurm-gcp-v6-nodeset?ref=v1
        settings:
          machine_type: ct6e-standard-4t
          accelerator_topology: 4x4
          node_count_dynamic_max: $(vars.hosts)
          dws_flex: {enabled: true, max_run_duration: 86400}
          disk_size_gb: 200
          bandwidth_tier: gvnic_enabled
      - id: single
        source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset
        settings:
          machine_type: tpu7x-standard-4t
          zone: us-central1-c
          node_count_static: 1
          node_count_dynamic_max: 1
      - id: cpu
        source: community/modules/compute/schedmd-slurm-gcp-v6-nodeset
        settings: {machine_type: n2-standard-4}
