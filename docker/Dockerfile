# Untested: no stage of this file has been built. docs/deployment.md has the commands.
ARG TRITON_RELEASE=26.08

# Runs `closeup build`, for compose.yaml. It needs no GPU.
FROM python:3.12-slim-bookworm AS builder
COPY --chown=1000:1000 . /closeup
RUN pip install --no-cache-dir --constraint /closeup/constraints.txt '/closeup[server]' \
    && install --directory --owner=1000 /repository /cache
ENV XDG_CACHE_HOME=/cache
USER 1000
WORKDIR /project
ENTRYPOINT ["closeup", "build"]

# Runs `closeup web`, for compose.yaml.
FROM python:3.12-slim-bookworm AS web
COPY --chown=1000:1000 . /closeup
RUN pip install --no-cache-dir --constraint /closeup/constraints.txt '/closeup[web]'
USER 1000
EXPOSE 8080
ENTRYPOINT ["closeup", "web", "--host=0.0.0.0"]

# Runs `closeup watch`, for compose.yaml and kubernetes/watch.yaml. Its volume is /state.
FROM python:3.12-slim-bookworm AS watch
COPY --chown=1000:1000 . /closeup
RUN pip install --no-cache-dir --constraint /closeup/constraints.txt '/closeup[watch]' \
    && install --directory --owner=1000 /state
USER 1000
EXPOSE 8090
ENTRYPOINT ["closeup", "watch", "--host=0.0.0.0", "--port=8090", \
    "--outbox=/state/outbox", "--snapshots=/state/snapshots"]

# NVIDIA's Triton, with its native DALI and ONNX Runtime backends, under Closeup's supervisor.
FROM nvcr.io/nvidia/tritonserver:${TRITON_RELEASE}-py3 AS server
# A file keeps its mode, which may let only its owner read it.
# ONNX Runtime's Python package is for the fused layout. It runs with the image's own NumPy.
COPY --chown=1000:1000 model_repository/requirements.txt constraints.txt /opt/closeup/
RUN python3 -m pip install --no-cache-dir --requirement /opt/closeup/requirements.txt \
    --constraint /opt/closeup/constraints.txt \
    && python3 -m pip install --no-cache-dir --no-deps onnxruntime-gpu \
    --constraint /opt/closeup/constraints.txt \
    && install --directory --owner=1000 /var/cache/closeup
COPY --chown=1000:1000 server/closeup_runtime /opt/closeup/closeup_runtime
# NVIDIA's own PYTHONPATH is the only way to DALI.
ENV PYTHONPATH=/opt/closeup:${PYTHONPATH} ORT_DISABLE_TELEMETRY=1 HOME=/tmp
# As on the embedded server: large buffers are used again, and NumPy starts no threads.
ENV MALLOC_MMAP_THRESHOLD_=67108864 MALLOC_TRIM_THRESHOLD_=268435456 \
    DALI_MALLOC_POOL_THRESHOLD=4000M OPENBLAS_NUM_THREADS=1
# The image's own user, triton-server.
USER 1000
# An image that could not start fails here instead. This needs no GPU.
RUN ["python3", "-B", "-c", \
    "import nvidia.dali, onnxruntime, PIL.Image, pi_heif, closeup_runtime.supervisor.__main__"]
EXPOSE 8000 8001 8002
# TensorRT's first start builds its engines.
HEALTHCHECK --interval=5s --start-period=30m \
    CMD ["python3", "-m", "closeup_runtime.supervisor.health"]
# NVIDIA's script sets CUDA up and then becomes the supervisor, so SIGTERM drains.
# Arguments of `docker run` are Triton's flags, in place of CMD.
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh", "python3", "-m", "closeup_runtime.supervisor", \
    "tritonserver", "--disable-auto-complete-config", "--http-max-input-size=100663296", \
    "--cuda-memory-pool-byte-size=0:1073741824"]
CMD ["--model-repository=/models"]

# The same with `make repository`'s result inside, for Kubernetes.
FROM server AS bundle
COPY --chown=1000:1000 build/repository /models
