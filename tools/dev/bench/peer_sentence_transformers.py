"""sentence-transformers' own trainer on pairs, with its reporting off."""

import json
import os
import tempfile
import time
from pathlib import Path

from measuring import Figures, own_status_mib


def columns_of(pairs: Path) -> dict[str, list[str]]:
    rows = [json.loads(line) for line in pairs.read_text().splitlines()]
    return {name: [row[name] for row in rows] for name in ("anchor", "positive")}


def training(source: Path, pairs: Path, held_out: Path, recipe: dict[str, float]) -> Figures:
    """The seconds of its loop alone, and the peak of the whole process."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1", WANDB_MODE="disabled")
    import datasets
    import sentence_transformers as peer
    import torch
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    torch.set_num_threads(int(recipe["threads"]))
    model = peer.SentenceTransformer(str(source), device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        settings = peer.SentenceTransformerTrainingArguments(
            scratch,
            max_steps=int(recipe["steps"]),
            per_device_train_batch_size=int(recipe["batch"]),
            learning_rate=recipe["rate"],
            lr_scheduler_type="cosine",
            warmup_steps=int(recipe["steps"]) // 10,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        rows = datasets.Dataset.from_dict(columns_of(pairs))
        loss = MultipleNegativesRankingLoss(model)
        trainer = peer.SentenceTransformerTrainer(model, settings, train_dataset=rows, loss=loss)
        start = time.perf_counter()
        trainer.train()
    figures = {"seconds": time.perf_counter() - start, "mib": own_status_mib("VmHWM")}
    anchors, positives = (model.encode(texts, normalize_embeddings=True) for texts in columns_of(held_out).values())
    found = (anchors @ positives.T).argmax(1) == range(len(anchors))
    return {**figures, "recall": float(found.mean())}
