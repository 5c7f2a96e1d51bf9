package regio;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;

/** A loaded ONNX file. It never changes, and any number of threads may use it at once. */
public final class Model extends Handle {
  Model(long pointer) { super(pointer, Native::freeModel, Sharing.ANY_THREADS); }

  /** Maps the file, which must not change while the model, or anything made from it, is open. */
  public static Model load(String path) { return new Model(Native.loadModel(path)); }

  /** Copies the bytes that remain in the buffer. */
  public static Model load(ByteBuffer bytes) { return new Model(Native.loadModelBuffer(Native.direct(bytes))); }

  /** Maps a part of an open file, such as an asset in an APK. The caller may close the file afterwards. */
  public static Model load(int descriptor, long offset, long size) {
    return new Model(Native.loadModelDescriptor(descriptor, offset, size));
  }

  /** This model with a file of {@link Trainer#saveAdapter}, or a folder of PEFT's. The two share the base weights. */
  public Model withAdapter(String path) { return get(model -> new Model(Native.withAdapter(model, path))); }

  /** Likewise, from {@link Trainer#adapterBytes}. */
  public Model withAdapter(ByteBuffer bytes) {
    return get(model -> new Model(Native.withAdapterBuffer(model, Native.direct(bytes))));
  }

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

  /** What training would do and cost. Without {@code data}, open extents are guessed. */
  public Inspection inspect(TrainOptions options, Dataset data) {
    return get(model -> Native.inspect(model, options.toArray(), data));
  }
}
