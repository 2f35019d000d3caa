# Serves a built repository from NVIDIA's container, with the native DALI and ONNX Runtime backends.
# Untested: it has not been built, or run on a GPU. docs/deployment.md has the commands.
ARG TRITON_RELEASE=26.08
FROM nvcr.io/nvidia/tritonserver:${TRITON_RELEASE}-py3

COPY build/repository/requirements.txt /tmp/requirements.txt
RUN python3 -m pip install --no-cache-dir --requirement /tmp/requirements.txt

COPY build/repository /models
ENV ORT_DISABLE_TELEMETRY=1

EXPOSE 8000 8001 8002
# The CUDA pool's default is 64 MB, and a decoded 12 MP photo is 36 MB. 1 GB is a starting value.
CMD ["tritonserver", "--model-repository=/models", "--disable-auto-complete-config", \
     "--cuda-memory-pool-byte-size=0:1073741824"]
