# Builds a repository from your closeup.toml, and serves it on the CPU. Add compose.gpu.yaml for a
# GPU. `make up` fills the variables in. Untested: it has been validated, but never run.
name: closeup

services:
  build:
    build: {context: .., dockerfile: docker/Dockerfile, target: builder}
    platform: linux/amd64
    command: ["--config=${CLOSEUP_CONFIG:-closeup.toml}", --out=/repository/models]
    environment:
      - CLOSEUP_MODELS=/catalogue
      # Your own values of these, where you have set them.
      - HF_ENDPOINT
      - HF_HUB_OFFLINE
      - HF_TOKEN
      # Closeup downloads with two libraries, and each has its own variable. Both must stay unset
      # without a bundle, since an empty one trusts nobody. Then these lines pass on nothing.
      - REQUESTS_CA_BUNDLE${REQUESTS_CA_BUNDLE:+=/ca-bundle.pem}
      - ${REQUESTS_CA_BUNDLE:+SSL_CERT_FILE=/}ca-bundle.pem
    volumes:
      # closeup.toml, with the ONNX and label files that it names.
      - {type: bind, source: "${CLOSEUP_PROJECT:-../examples/default}", target: /project, read_only: true}
      - {type: bind, source: "${CLOSEUP_MODELS:-../examples/default}", target: /catalogue, read_only: true}
      # A mount can't be left out, so without a bundle this file stands in, and nothing reads it.
      - {type: bind, source: "${REQUESTS_CA_BUNDLE:-./compose.yaml}", target: /ca-bundle.pem, read_only: true}
      - repository:/repository
      - downloads:/cache

  closeup:
    build: {context: .., dockerfile: docker/Dockerfile, target: server}
    command: [--model-repository=/repository/models]
    depends_on:
      build: {condition: service_completed_successfully}
    volumes:
      - repository:/repository:ro
      - engines:/var/cache/closeup
    # Triton has no authentication. nginx.conf is for serving a network.
    ports:
      - ${CLOSEUP_HOST:-127.0.0.1}:${CLOSEUP_HTTP_PORT:-8000}:8000
      - ${CLOSEUP_HOST:-127.0.0.1}:${CLOSEUP_GRPC_PORT:-8001}:8001
      - ${CLOSEUP_HOST:-127.0.0.1}:${CLOSEUP_METRICS_PORT:-8002}:8002
    shm_size: 4gb
    # A drain takes at most request_seconds, and then Triton has 33 to stop.
    stop_grace_period: 160s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # The page and plain HTTP, with `make up WEB=1` or `--profile web`.
  web:
    profiles: [web]
    build: {context: .., dockerfile: docker/Dockerfile, target: web}
    # CLOSEUP_NAME is the `name` in your closeup.toml.
    command: ["--url=grpc://closeup:8001", "--model=${CLOSEUP_NAME:-closeup}"]
    depends_on:
      closeup: {condition: service_healthy}
    ports:
      - ${CLOSEUP_HOST:-127.0.0.1}:${CLOSEUP_WEB_PORT:-8080}:8080
    read_only: true
    stop_grace_period: 35s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  # Watches the cameras of $CLOSEUP_SITE/site.toml, with `--profile watch`.
  watch:
    profiles: [watch]
    build: {context: .., dockerfile: docker/Dockerfile, target: watch}
    command: [/site/site.toml, "--url=grpc://closeup:8001", "--model=${CLOSEUP_NAME:-closeup}"]
    env_file:
      - {path: "${CLOSEUP_SITE:-.}/.env", required: false}
    depends_on:
      closeup: {condition: service_healthy}
    volumes:
      - {type: bind, source: "${CLOSEUP_SITE:-.}", target: /site, read_only: true}
      - watch:/state
    # The page shows the cameras, and has no password.
    ports:
      - 127.0.0.1:${CLOSEUP_WATCH_PORT:-8090}:8090
    stop_grace_period: 15s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  watch:
  repository:
  downloads:
  engines:
