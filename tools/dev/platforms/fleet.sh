# Checks the Flower client, and trains one adapter on a real Flower server and three clients, all on 127.0.0.1.
# With --quick it leaves that run out.
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1 PYTHONDONTWRITEBYTECODE=1

configure_all
cmake --build --preset default --target regio_python
export PYTHONPATH=$PWD/build/python

# Flower bounds the versions of many packages, so it gets an environment of its own.
fleet=$PWD/build/fleet
flwr=$(grep -o 'flwr==[0-9.]*' pyproject.toml)
python3 -m venv "$fleet/venv"
python=$fleet/venv/bin/python
"$python" -m pip install --quiet --constraint tools/dev/requirements.txt "$flwr" numpy pytest tqdm

sources=(tools/bindings/python/regio/flower.py tools/examples/fleet/*.py)
"$venv/bin/ruff" check "${sources[@]}" tests/python/test_flower.py
"$venv/bin/ruff" format --check "${sources[@]}" tests/python/test_flower.py
env -u PYTHONPATH "$venv/bin/mypy" --python-executable "$python" --cache-dir "$fleet/mypy" "${sources[@]}"
"$python" -m pytest -q -p no:cacheprovider tests/python/test_flower.py

if [[ -z $quick ]]; then
  "$python" tools/examples/fleet/run_fleet.py tools/cli/demo/{fashion.onnx,rotated-train.npz,rotated-test.npz} \
    "$fleet/adapter.safetensors"
fi
