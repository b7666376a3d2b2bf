project: research-123
slurm_cluster_name: hpc
bucket_path: gs://slurm-hpc/files
enable_debug_logging: false
network_storage:
  - {fs_type: nfs, server_ip: 10.0.0.5, remote_mount: /export/data, local_mount: /data, mount_options: "ro,hard"}
nodeset:
  cpu: {nodeset_name: cpu, node_count_dynamic_max: 20}
nodeset_tpu:
  small:
    nodeset_name: small
    zone: us-central1-b
    node_type: v2-8
    accelerator_config: {version: "", topology: ""}
    tf_version: 2.10
    node_count_static: 0
    node_count_dynamic_max: 1
    preemptible: false
    preserve_tpu: true
    enable_public_ip: true
    data_disks: [datasets]
    docker_image: us-docker.pkg.dev/schedmd-slurm-public/tpu/slurm-gcp-6-9:tf-2.10
  pod:
    nodeset_name: pod
    zone: us-central2-b
    node_type: null
    accelerator_config: {version: V4, topology: 2x2x4}
    tf_version: 2.14.0
    node_count_static: 4
    node_count_dynamic_max: 10
    preemptible: true
    preserve_tpu: true
    subnetwork: tpu-subnet
    service_account:
      email: tpu@research-123.iam.gserviceaccount.com
      scopes: [https://www.googleapis.com/auth/devstorage.read_only]
    data_disks: [datasets]
partitions:
  debug: {partition_name: debug, partition_nodeset: [cpu]}
  train:
    partition_name: train
    partition_nodeset_tpu: [pod]
    partition_conf: {SuspendTime: 300, ResumeTimeout: 1200, MaxTime: "4:00:00", MaxNodes: 8}
