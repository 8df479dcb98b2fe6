# An autoscaling Ray cluster on AWS, for `ray up cluster.yaml` from the root of this checkout.
# It passes Ray's offline checks but has not been launched on a cloud. docs/clusters.md lists what
# the account needs first: two instance profiles and a bucket.
cluster_name: raywe
auth_mode: token  # `ray up` makes ~/.ray/auth_token if there is none, and sends it to every node.
max_workers: 12
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false  # Stopped nodes would keep their disks, and the bill for them.

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: raywe
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It runs drivers and Ray itself, so work brings up workers.
    node_config:
      InstanceType: m7i.xlarge
      # Ray's default image is Ubuntu 18.04, whose driver predates the CUDA that torch needs.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: raywe-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *image
      IamInstanceProfile: {Name: raywe-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: rayproject/ray:2.61.0-py311-gpu
    worker_setup_commands:  # In place of setup_commands: this torch is the CUDA build.
      - pip install -c ~/raywe/constraints.txt ~/raywe[s3]
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: raywe-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

file_mounts:
  ~/raywe: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

# Every command is spelt out: Ray's defaults install a nightly build and open the dashboard.
setup_commands:
  - pip install -c ~/raywe/constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch
  - pip install -c ~/raywe/constraints.txt ~/raywe[cpu,s3] boto3
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
