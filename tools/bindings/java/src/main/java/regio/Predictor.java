package regio;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * Says what a model's scores mean, one call at a time. {@code top} keeps only that many of the likeliest classes; 0
 * keeps all.
 */
public final class Predictor extends Handle {
  private final Listener listener;
  private final long model;

  public Predictor(Model model) { this(model, new RunOptions()); }

  public Predictor(Model model, RunOptions options) {
    super(model.get(loaded -> Native.createPredictor(loaded, options)), Native::freePredictor,
        Sharing.ONE_CALL_AT_A_TIME);
    listener = options.listener();
    this.model = keep(model);
  }

  /** For any number of examples, even if the file fixes its batch size. */
  public List<Prediction> predict(Map<String, Tensor> inputs, int top) {
    return Native.list(get(predictor -> Native.predict(predictor, listener, Batch.toRead(inputs), top)));
  }

  /** For a photo of a recipe that was made for this model. This is the quickest way for a camera's frames. */
  public Prediction predict(Image image, int top) {
    return get(predictor -> image.get(photo -> Native.predictImage(predictor, listener, photo, top)));
  }

  /** Opens one photo, sound or text as {@link Examples#of} does. Many are quicker if they are opened together. */
  public Prediction predict(Example example, int top) {
    final DataOptions options = new DataOptions().use(DataOptions.Use.PREDICTION).listener(listener);
    try (Examples one = get(predictor -> Examples.of(Collections.singleton(example).iterator(), model, options))) {
      return predict(one, top).get(0);
    }
  }

  /** For each row, in order. */
  public List<Prediction> predict(Dataset data, int top) {
    final List<Prediction> all = new ArrayList<>();
    predictEach(data, top, all::add);
    return all;
  }

  /** Passes them on as they come. What the receiver throws ends the call, and reaches its caller. */
  public void predictEach(Dataset data, int top, Consumer<Prediction> receiver) {
    Objects.requireNonNull(receiver, "receiver");
    get(predictor -> Examples.using(data, () -> {
      Native.predictEach(predictor, listener, data, top, receiver);
      return null;
    }));
  }
}
