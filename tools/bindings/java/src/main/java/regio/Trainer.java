package regio;

import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Fine-tunes its own copy of a model's weights, one call at a time. After an exception it is still usable. */
public final class Trainer extends Handle {
  private final Listener listener;

  public Trainer(Model model, TrainOptions options) { this(model, options, null, Native.DEAF); }

  public Trainer(Model model, TrainOptions options, Dataset data) { this(model, options, data, Native.DEAF); }

  /** Fits the head to the classes that {@code data} names, and takes over its metadata, unless it is null. */
  public Trainer(Model model, TrainOptions options, Dataset data, Listener listener) {
    super(create(model, options, data, listener), Native::freeTrainer, Sharing.ONE_CALL_AT_A_TIME);
    this.listener = listener;
  }

  private static long create(Model model, TrainOptions options, Dataset data, Listener listener) {
    Objects.requireNonNull(listener, "listener");
    return model.get(base -> Examples.using(data, () -> Native.createTrainer(base, listener, options.toArray(), data)));
  }

  public void fit(Dataset data) { fit(data, null); }

  /**
   * Checks every example, then trains to the end of the run. After a cancel, another call goes on from there.
   * {@code validation} may be null.
   */
  public void fit(Dataset data, Dataset validation) {
    get(trainer -> Examples.using(data, validation, () -> {
      Native.fit(trainer, listener, data, validation);
      return null;
    }));
  }

  /** That of the last fit, if it ended or was cancelled; otherwise null. */
  public FitResult result() { return get(Native::fitResult); }

  /** What was decided so far, as sentences. */
  public List<String> notes() { return Native.list(get(Native::notes)); }

  /** One update. Labels are the numbers of the tuned model's classes. */
  public StepReport step(Batch batch) { return get(trainer -> Native.step(trainer, listener, batch)); }

  /** One update from the gradient of the caller's own loss at one or more outputs. */
  public StepReport step(Map<String, Tensor> inputs, Map<String, Tensor> outputGradients) {
    return get(
        trainer -> Native.stepWithGradients(trainer, listener, Batch.toRead(inputs), Batch.toRead(outputGradients)));
  }

  /** As {@link Runner#run(Map, Map)}, with the current weights. */
  public void run(Map<String, Tensor> inputs, Map<String, Tensor> outputs) {
    call(trainer -> Native.runTrainer(trainer, listener, Batch.toRead(inputs), Batch.toWrite(outputs)));
  }

  public Evaluation evaluate(Dataset data) {
    return get(trainer -> Examples.using(data, () -> Native.evaluate(trainer, listener, data)));
  }

  /** The weights that train. */
  public List<TensorSpec> weights() { return Native.list(get(Native::describeWeights)); }

  /** All that trains, as one vector for a fleet of devices. */
  public float[] flatWeights() { return get(Native::flatWeights); }

  /** Starts a round from these weights, with a new optimiser and schedule. They must be as many, and finite. */
  public void setFlatWeights(float[] weights) { call(trainer -> Native.setFlatWeights(trainer, weights)); }

  /**
   * The flat weights less {@code start}, scaled down to an L2 norm of at most {@code clipNorm} unless that is 0. Then
   * each value gets normal noise with a deviation of {@code noiseMultiplier * clipNorm}.
   */
  public float[] flatDelta(float[] start, double clipNorm, double noiseMultiplier) {
    return get(trainer -> Native.flatDelta(trainer, start, clipNorm, noiseMultiplier));
  }

  /** A model with a copy of the current weights. */
  public Model model() { return get(trainer -> new Model(Native.tunedModel(trainer))); }

  /** Writes the model's graph with the current weights, as an ONNX file that appears whole or not at all. */
  public void saveModel(String path) { call(trainer -> Native.saveTunedModel(trainer, path)); }

  /** Writes only what trained, as a safetensors file. */
  public void saveAdapter(String path) { call(trainer -> Native.saveAdapter(trainer, path)); }

  /** The bytes of that file. */
  public byte[] adapterBytes() { return get(Native::adapterBytes); }

  /** Writes LoRA adapters as a folder that PEFT loads. */
  public void savePeftAdapter(String folder) { call(trainer -> Native.savePeftAdapter(trainer, folder)); }

  /** Saves weights, optimiser and position. */
  public void saveCheckpoint(String directory) { call(trainer -> Native.saveCheckpoint(trainer, directory)); }

  /** False, with nothing changed, if the directory holds no checkpoint. */
  public boolean loadCheckpoint(String directory) { return get(trainer -> Native.loadCheckpoint(trainer, directory)); }
}
