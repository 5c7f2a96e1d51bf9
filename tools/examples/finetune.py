"""Fine-tunes a model on data of any kind, such as folders of photos. Usage: finetune.py MODEL TRAIN TEST TUNED.onnx"""

import sys

import regio

model_path, train_path, test_path, tuned_path = sys.argv[1:]

trainer = regio.Trainer(regio.Model.load(model_path), train_path, learning_rate=0.002, epochs=2)
result = trainer.fit(validation=test_path)
trainer.save_model(tuned_path)

print(result.summary)
if result.before and result.after and result.after.accuracy is not None:
    print(f"held-out accuracy: {result.before.accuracy:.2f} before, {result.after.accuracy:.2f} after")
print(regio.Predictor(regio.Model.load(tuned_path)).predict(test_path, top=1)[0])
