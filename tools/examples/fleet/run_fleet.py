"""Trains one adapter on a Flower server and three clients, all on this machine, and compares it with each client's own.

Usage: run_fleet.py MODEL.onnx TRAIN.npz TEST.npz ADAPTER.safetensors
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

HOST = "127.0.0.1"
# By default Flower reports its use, asks for updates and installs what an app depends on.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
    no_proxy=HOST,
    PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
)

import fleet_app  # noqa: E402
import numpy as np  # noqa: E402

import regio  # noqa: E402

# Flower starts a task again if it takes 30 s to come up, so on an overloaded machine a run may never end.
MOST_SECONDS = 600


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def settings(**paths: Path) -> str:
    return " ".join(f"{name}={json.dumps(str(path), ensure_ascii=False)}" for name, path in paths.items())


@contextmanager
def started(home: Path, *command: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs one of Flower's commands in a process group of its own, so that its children end with it."""
    home.mkdir(exist_ok=True)
    with open(home.with_suffix(".log"), "wb") as log:
        environment = {**os.environ, "FLWR_HOME": str(home)}
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # all that they keep is in a temporary folder
        process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def federate(folder: Path, model: Path, shares: list[Path]) -> Path:
    """Returns the adapter that the server saved."""
    port, *client_ports = free_ports(1 + len(shares))
    address, adapter = f"{HOST}:{port}", folder / "adapter.safetensors"
    deadline = time.monotonic() + MOST_SECONDS
    services: list[subprocess.Popen[bytes]] = []

    def give_up(reason: str) -> None:
        for log in sorted(folder.glob("*.log")):
            print(f"---- {log.name}", *log.read_text().splitlines()[-30:], sep="\n", file=sys.stderr)
        sys.exit(reason)

    def pause() -> None:
        if any(service.poll() is not None for service in services):
            give_up("One of Flower's processes has ended.")
        if time.monotonic() > deadline:
            give_up(f"The run has not ended in {MOST_SECONDS} s. Is the machine overloaded?")
        time.sleep(0.2)

    with ExitStack() as running:

        def serve(name: str, command: str, *more: str) -> None:
            services.append(running.enter_context(started(folder / name, *command.split(), "--insecure", *more)))

        # Left to itself, the SuperLink would start the server app's executor outside its process group.
        serve("link", f"flower-superlink --host {HOST} --port {port} --isolation process")
        while not is_listening(port):
            pause()
        serve("server", f"flower-superexec --runtime-api-address {address}")
        for share, own_port in zip(shares, client_ports, strict=True):
            node = f"flower-supernode --superlink {address} --host {HOST} --port {own_port}"
            serve(share.stem, node, "--node-config", settings(model=model, data=share))

        (folder / "run").mkdir()
        (folder / "run/config.toml").write_text(f'[superlink.here]\naddress = "{address}"\ninsecure = true\n')
        command = ["flwr", "run", str(Path(__file__).parent), "here", "--stream"]
        with started(folder / "run", *command, "--run-config", settings(model=model, adapter=adapter)) as run:
            while run.poll() is None:
                pause()
        if not adapter.exists():
            give_up("The server saved no adapter.")
    return adapter


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    model_path, train_path, test_path, adapter_path = (Path(path).absolute() for path in sys.argv[1:])
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # as Ctrl-C, so that Flower's processes end too
    model, train, test = regio.Model.load(model_path), dict(np.load(train_path)), dict(np.load(test_path))

    # Client k never sees the classes k, k + 3 and so on, and has about half of the images of each other class.
    owner = (train["labels"] + 1 + np.arange(len(train["labels"])) % 2) % fleet_app.CLIENTS
    shares = [{name: array[owner == k] for name, array in train.items()} for k in range(fleet_app.CLIENTS)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"client{k}.npz") for k in range(len(shares))]
        for path, share in zip(paths, shares, strict=True):
            np.savez(path, **share)
        print(f"Training for {fleet_app.ROUNDS} rounds on {len(shares)} clients.", flush=True)
        shutil.copyfile(federate(Path(folder), model_path, paths), adapter_path)

    def score(name: str, scored: regio.Model) -> float:
        (logits,) = regio.Runner(scored).run(test["image"]).values()
        accuracy = float(np.mean(logits.argmax(1) == test["labels"]))
        print(f"{name:<16}{accuracy:6.1%} of {len(logits)} held-out images", flush=True)
        return accuracy

    score("untuned", model)
    alone = []
    for k, share in enumerate(shares):
        trainer = fleet_app.make_trainer(str(model_path), fleet_app.ROUNDS * fleet_app.STEPS_PER_ROUND)
        trainer.fit(share["image"], share["labels"])
        alone.append(score(f"client {k} alone", trainer.model()))
    if score("federated", model.with_adapter(adapter_path)) <= max(alone):
        sys.exit("The federated model does not beat each client's own.")


if __name__ == "__main__":
    main()
