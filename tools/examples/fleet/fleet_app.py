"""A Flower app in which each client trains a LoRA adapter on its own images, and the server averages them."""

import numpy as np
from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

import regio
from regio import flower

CLIENTS, ROUNDS, STEPS_PER_ROUND = 3, 5, 60

client = ClientApp()
server = ServerApp()


def make_trainer(model_path: str, steps: int = STEPS_PER_ROUND) -> regio.Trainer:
    return regio.Trainer(regio.Model.load(model_path), lora_rank=8, learning_rate=0.005, steps=steps, threads=1)


@client.train()
def train(message: Message, context: Context) -> Message:
    own = np.load(str(context.node_config["data"]))
    trainer = make_trainer(str(context.node_config["model"]))
    return flower.train(message, trainer, own["image"], own["labels"], examples=len(own["labels"]))


def count_replies(replies: list[RecordDict], _: str) -> MetricRecord:
    return MetricRecord({"replies": len(replies)})


@server.main()
def average(grid: Grid, context: Context) -> None:
    trainer = make_trainer(str(context.run_config["model"]))
    strategy = FedAvg(
        fraction_evaluate=0, min_train_nodes=CLIENTS, min_available_nodes=CLIENTS, train_metrics_aggr_fn=count_replies
    )
    result = strategy.start(grid, flower.arrays_of(trainer), num_rounds=ROUNDS)
    # A strategy goes on without the clients that fail. Here that would hide a fault.
    replies = [metrics["replies"] for metrics in result.train_metrics_clientapp.values()]
    if replies != [CLIENTS] * ROUNDS:
        raise RuntimeError(f"a client failed: the rounds that got replies got {replies}")
    flower.set_arrays(trainer, result.arrays)
    trainer.save_adapter(str(context.run_config["adapter"]))
