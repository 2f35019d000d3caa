# What compose.yaml needs for one GPU. CLOSEUP_GPU is its number on the host.
services:
  build:
    command:
      - --config=${CLOSEUP_CONFIG:-closeup.toml}
      - --out=/repository/models
      - --device=gpu
      - --engine-cache=/var/cache/closeup

  closeup:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${CLOSEUP_GPU:-0}"], capabilities: [gpu]}
