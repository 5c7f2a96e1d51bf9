package regio;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A loaded ONNX file. It never changes, and any number of threads may use it at once. */
public final class Model extends Handle {
  Model(long pointer) { super(pointer, Native::freeModel, Sharing.ANY_THREADS); }

  /** An ONNX file or its folder. Maps the file, which must not change while anything made from it is open. */
  public static Model load(String path) { return load(path, new LoadOptions()); }

  public static Model load(String path, LoadOptions options) { return new Model(Native.loadModel(path, options)); }

  /** Copies the bytes that remain in the buffer. */
  public static Model load(ByteBuffer bytes) { return load(bytes, new LoadOptions()); }

  public static Model load(ByteBuffer bytes, LoadOptions options) {
    return new Model(Native.loadModelBuffer(Native.direct(bytes), options));
  }

  /** Maps a part of an open file, such as an asset in an APK. The caller may close the file afterwards. */
  public static Model load(int descriptor, long offset, long size) {
    return load(descriptor, offset, size, new LoadOptions());
  }

  public static Model load(int descriptor, long offset, long size, LoadOptions options) {
    return new Model(Native.loadModelDescriptor(descriptor, offset, size, options));
  }

  /** This model with a file of {@link Trainer#saveAdapter}, or a folder of PEFT's. The two share the base weights. */
  public Model withAdapter(String path) { return get(model -> new Model(Native.withAdapter(model, path))); }

  /** Likewise, from {@link Trainer#adapterBytes}. */
  public Model withAdapter(ByteBuffer bytes) {
    return get(model -> new Model(Native.withAdapterBuffer(model, Native.direct(bytes))));
  }

  /** Likewise, whatever base the adapter records. */
  public Model withForeignAdapter(String path) {
    return get(model -> new Model(Native.withForeignAdapter(model, path)));
  }

  /** This model with the ONNX functions of another file as the definitions of its custom operators. */
  public Model withFunctions(String path) { return get(model -> new Model(Native.withFunctions(model, path))); }

  /** This model with its adapters rounded into its quantised weights. That is faster and less exact. */
  public Model requantised() { return get(model -> new Model(Native.requantised(model))); }

  /** Throws unless the path can be written and is none of this model's own files. Ask before a long fine-tune. */
  public void checkDestination(String path) { call(model -> Native.checkDestination(model, path)); }

  /** Writes an ONNX file that needs no other, whole or not at all. An adapter is merged into it. */
  public void save(String path) { call(model -> Native.saveModel(model, path)); }

  /** The bytes of that file. */
  public byte[] toBytes() { return get(Native::modelBytes); }

  public List<TensorSpec> inputs() { return Native.list(get(Native::inputs)); }

  public List<TensorSpec> outputs() { return Native.list(get(Native::outputs)); }

  public Map<String, String> metadata() { return Native.map(get(Native::metadata)); }

  /** Empty unless a fine-tune or the exporter has recorded them. */
  public List<String> classNames() { return Native.list(get(Native::classNames)); }

  /** The name of the output that scores the classes. */
  public String scoredOutput() { return outputs().get((int) get(Native::describeScores)[0]).name; }

  /** Whether that output holds probabilities, and not logits. */
  public boolean givesProbabilities() { return get(Native::describeScores)[1] != 0; }

  /** Whether it is a detector. */
  public boolean findsBoxes() { return get(Native::findsBoxes); }

  /** With the loss that the model was tuned with, or else the one that the labels imply. */
  public Evaluation evaluate(Dataset data) { return evaluate(data, new TrainOptions(), Native.DEAF); }

  /** Of the options, the loss, "batch_size", "threads", "memory_budget_bytes" and "precision" apply. */
  public Evaluation evaluate(Dataset data, TrainOptions options, Listener listener) {
    Objects.requireNonNull(listener, "listener");
    return get(model -> Examples.using(data, () -> Native.evaluateModel(model, listener, options.toArray(), data)));
  }

  /** What training would do and cost. Without {@code data}, open extents are guessed. */
  public Inspection inspect(TrainOptions options, Dataset data) { return inspect(options, data, null); }

  /** Likewise, for a fit with {@code validation}, on which its stages depend. */
  public Inspection inspect(TrainOptions options, Dataset data, Dataset validation) {
    return get(
        model -> Examples.using(data, validation, () -> Native.inspect(model, options.toArray(), data, validation)));
  }
}
