"""The jobs of launch.py, through the Python package."""

import sys
import timeit
from collections.abc import Callable

import numpy as np

import regio


def tune(path: str, folder: str) -> None:
    model = regio.Model.load(path)
    photos = regio.Data(model, folder, flip=True)
    trainer = regio.Trainer(model, photos, batch_size=4, steps=6, validation_split=0.25, precision="float32")
    after = trainer.fit(on_step=lambda report: print("step", report.loss)).after
    print("after", after and after.loss)
    for prediction in regio.Predictor(trainer.model()).predict(folder):
        print(prediction.classes[0].name, prediction.classes[0].probability)


def print_best(name: str, repeats: int, work: Callable[[], object]) -> None:
    print(name, 1000 * min(timeit.repeat(work, number=1, repeat=repeats)))


def time_calls(path: str) -> None:
    images, labels = np.full((8, 3, 224, 224), 0.5, np.float32), np.zeros(8, np.int64)
    one = images[:1]
    predictors = []  # kept, so that freeing is not timed

    def load() -> None:
        predictors.append(regio.Predictor(regio.Model.load(path), threads=1))
        predictors[-1].predict(one, top=1)

    print_best("load", 3, load)
    print_best("prediction", 50, lambda: predictors[-1].predict(one, top=1))
    trainer = regio.Trainer(regio.Model.load(path), learning_rate=1e-5, threads=1)
    print_best("step", 5, lambda: trainer.step(images, labels))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        tune(sys.argv[1], sys.argv[2])
    else:
        time_calls(sys.argv[1])
