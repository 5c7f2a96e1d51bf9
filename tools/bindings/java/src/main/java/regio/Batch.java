package regio;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Examples, stacked along the first axis of the labels and the batch axis of each input. */
public final class Batch {
  private final String[] names;
  private final Tensor[] tensors;
  private final Tensor labels;

  /** For a model with one input. */
  public Batch(Tensor input, Tensor labels) { this(Collections.singletonMap(null, input), labels); }

  /** The labels are class numbers, or targets in the shape of the output; null if the loss needs none. */
  public Batch(Map<String, Tensor> inputs, Tensor labels) {
    final List<Map.Entry<String, Tensor>> entries = new ArrayList<>(inputs.entrySet());
    names = entries.stream().map(Map.Entry::getKey).toArray(String[] ::new);
    tensors =
        entries.stream().map(entry -> Objects.requireNonNull(entry.getValue(), "a tensor")).toArray(Tensor[] ::new);
    this.labels = labels;
  }

  static Batch toRead(Map<String, Tensor> tensors) { return new Batch(tensors, null); }

  static Batch toWrite(Map<String, Tensor> tensors) {
    final Batch batch = new Batch(tensors, null);
    for (Tensor tensor : batch.tensors) {
      tensor.writable();
    }
    return batch;
  }
}
