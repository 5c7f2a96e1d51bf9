package regio;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;

/** Runs a model, one call at a time. The runners of a model share its weights. */
public final class Runner extends Handle {
  private final Listener listener;

  public Runner(Model model) { this(model, 0, 0, Native.DEAF); }

  /**
   * With 0 {@code threads} there is one for each processor. The budget bounds the resident memory of the whole process;
   * 0 does not. The listener is only asked whether to cancel.
   */
  public Runner(Model model, int threads, long memoryBudgetBytes, Listener listener) {
    this(model, threads, memoryBudgetBytes, Precision.FLOAT32, listener);
  }

  public Runner(Model model, int threads, long memoryBudgetBytes, Precision precision, Listener listener) {
    super(model.get(loaded -> {
      Objects.requireNonNull(listener, "listener");
      final boolean mixed = Objects.requireNonNull(precision, "precision") == Precision.MIXED;
      return Native.createRunner(loaded, threads, memoryBudgetBytes, mixed);
    }),
        Native::freeRunner, Sharing.ONE_CALL_AT_A_TIME);
    this.listener = listener;
  }

  /** Every output, in new tensors. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs) {
    final Map<String, Tensor> outputs = new LinkedHashMap<>();
    for (TensorSpec spec : get(runner -> Native.describeOutputs(runner, listener, Batch.toRead(inputs)))) {
      outputs.put(spec.name, Tensor.zeros(spec.type, spec.shape()));
    }
    run(inputs, outputs);
    return outputs;
  }

  /** Computes the named outputs into tensors of their types and shapes. */
  public void run(Map<String, Tensor> inputs, Map<String, Tensor> outputs) {
    call(runner -> Native.run(runner, listener, Batch.toRead(inputs), Batch.toWrite(outputs)));
  }
}
