"""Fine-tunes a model on the arrays of an npz file. Usage: finetune.py MODEL.onnx TRAIN.npz TEST.npz TUNED.onnx"""

import sys

import numpy as np

import regio

model_path, train_path, test_path, tuned_path = sys.argv[1:]
train, test = dict(np.load(train_path)), dict(np.load(test_path))
train_labels, test_labels = train.pop("labels"), test.pop("labels")

trainer = regio.Trainer(regio.Model.load(model_path), learning_rate=0.002, epochs=2)
before = trainer.evaluate(test, test_labels).accuracy
trainer.fit(train, train_labels)
trainer.save_model(tuned_path)

(scores,) = regio.Runner(regio.Model.load(tuned_path)).run(test).values()
print(f"held-out accuracy: {before:.2f} before, {np.mean(scores.argmax(1) == test_labels):.2f} after")
