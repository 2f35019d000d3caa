# Triton's wheel needs Python 3.11 or 3.12, so take the first of these that is one.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null \
	&& echo $$p && break; done)
BIN := .venv/bin
DEVICE ?= cpu
EXTRAS := server,openvino,bench,eval,dataset,search,video,web,watch,dev
PHOTOS ?= build/demo
MINUTES ?= 15
IMAGE ?= closeup
COMPOSE = docker compose --file docker/compose.yaml \
	$(if $(filter gpu,$(DEVICE)),--file docker/compose.gpu.yaml)
DEMO_PHOTOS := chelsea.png astronaut.png coffee.png motorcycle_left.png

export ORT_DISABLE_TELEMETRY := 1
export HF_HUB_DISABLE_TELEMETRY := 1
# The tests start Python hundreds of times, and each would compile its imports again.
test test-slow: export PYTHONDONTWRITEBYTECODE :=
test test-slow: export PYTHONPYCACHEPREFIX := $(CURDIR)/.venv/bytecode

.PHONY: setup demo-photos demo bench soak test lint format repository image up down verify-gpu \
	verify-embedded test-install test-slow test-container-versions test-upstream \
	test-label-studio constraints clean

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "Closeup's server needs Python 3.11 or 3.12." >&2; exit 1; }
	@PYTHONPATH=client:server $(PYTHON) -B -m closeup_server.embedded.host
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

$(BIN)/perf_analyzer: .venv/installed
	$(BIN)/python -m closeup_cli.bench.install

.venv/tools: tests/support/tools.py | .venv/installed
	$(BIN)/python $<
	touch $@

# They come with scikit-image; the README credits them.
demo-photos: setup
	@mkdir -p build/demo
	@from="$$($(BIN)/python -c 'import skimage.data; print(skimage.data.__path__[0])')"; \
		for photo in $(DEMO_PHOTOS); do cp "$$from/$$photo" build/demo/; done

demo: demo-photos
	$(BIN)/closeup predict $(addprefix build/demo/,$(DEMO_PHOTOS)) \
		--config examples/demo/closeup.toml --draw build/demo --report build/demo.html

bench: $(BIN)/perf_analyzer demo-photos
	$(BIN)/closeup bench "$(PHOTOS)" $(if $(CONFIG),--config "$(CONFIG)") --out build/bench

soak: demo-photos
	$(BIN)/python -m benchmarks.soak "$(PHOTOS)" --minutes $(MINUTES) $(if $(CONFIG),--config "$(CONFIG)")

test: setup
	$(MAKE) --jobs=2 --output-sync lint $(BIN)/perf_analyzer .venv/tools
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# Each model.py is a top-level module to Triton, so mypy takes them one by one.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy client server dali_pipelines benchmarks
	for model in model_repository/*/1/model.py; do $(BIN)/mypy $$model || exit; done

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

repository: setup
	$(BIN)/closeup build --device $(DEVICE) $(if $(CONFIG),--config "$(CONFIG)") \
		--engine-cache /var/cache/closeup --out build/repository

image: repository
	docker build --file docker/Dockerfile --tag "$(IMAGE)" .

up:
	$(if $(CONFIG),CLOSEUP_PROJECT="$$(cd "$$(dirname "$(CONFIG)")" && pwd)" \
		CLOSEUP_CONFIG="$$(basename "$(CONFIG)")") \
		$(COMPOSE) up --build --force-recreate --wait closeup $(if $(WEB),web)

down:
	$(COMPOSE) --profile web down

verify-gpu: $(BIN)/perf_analyzer demo-photos
	$(BIN)/python tests/verify_gpu.py "$(PHOTOS)" $(if $(CONFIG),--config "$(CONFIG)") \
		$(if $(URL),--url "$(URL)") $(if $(HTTP_URL),--http-url "$(HTTP_URL)")

.venv/cuda: .venv/installed
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable '.[cuda]'
	touch $@

# Needs no Docker. With DEVICE=cpu it only rehearses the steps.
verify-embedded: $(BIN)/perf_analyzer demo-photos $(if $(filter gpu,$(DEVICE)),.venv/cuda)
	$(BIN)/python tests/verify_gpu.py "$(PHOTOS)" --embedded --device $(DEVICE)

# Installs the wheel, and the last commit by its git URL, into new environments.
test-install: setup
	$(BIN)/pytest tests/deployment/test_install.py -m ''

test-slow: setup
	$(BIN)/pytest -m slow --ignore tests/deployment/test_install.py

# The suite on the versions in NVIDIA's container. PYTHON_3_12 names the interpreter.
test-container-versions:
	$(or $(PYTHON_3_12),python3.12) -m venv .venv-container
	grep -vE '^(nvidia-[^p]|onnxruntime|packaging|astunparse|gast|makefun|nvtx|optree|six|wrapt)' constraints.txt > .venv-container/constraints.txt
	.venv-container/bin/python -m pip install --no-compile --editable '.[$(EXTRAS)]' \
		--constraint .venv-container/constraints.txt 'nvidia-dali-cuda130==2.2.*' 'onnxruntime-gpu==1.28.*'
	.venv-container/bin/python -m closeup_cli.bench.install
	.venv-container/bin/python tests/support/tools.py
	.venv-container/bin/pytest --numprocesses=2 --dist=loadfile

# Serves timm models, and holds our own graphs to timm and transformers. PyTorch takes over 5 GB.
test-upstream:
	$(PYTHON) -m venv .venv-upstream
	.venv-upstream/bin/python -m pip install --editable '.[$(EXTRAS),timm]' transformers sentencepiece
	.venv-upstream/bin/pytest tests/upstream --ignore tests/upstream/test_label_studio.py

# Label Studio's SDK needs NumPy 2, so it gets an environment of its own.
test-label-studio: setup
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/python -m pip install --no-compile 'label-studio-sdk==2.1.*'
	$(BIN)/pytest tests/upstream/test_label_studio.py

# Pins the newest versions that resolve together.
constraints:
	$(PYTHON) -m venv --clear .venv-constraints
	.venv-constraints/bin/python -m pip install --editable '.[$(EXTRAS)]'
	echo '# Written by `make constraints`.' > constraints.txt
	.venv-constraints/bin/python -m pip freeze --exclude-editable >> constraints.txt
	rm -r .venv-constraints

clean:
	rm -rf .venv .venv-* build
