package regio;

import java.util.LinkedHashMap;
import java.util.Map;

/** Runs a model, one call at a time. The runners of a model share its weights. */
public final class Runner extends Handle {
  private final Listener listener;

  public Runner(Model model) { this(model, new RunOptions()); }

  public Runner(Model model, RunOptions options) {
    super(model.get(loaded -> Native.createRunner(loaded, options)), Native::freeRunner, Sharing.ONE_CALL_AT_A_TIME);
    listener = options.listener();
  }

  /** See {@link RunOptions}. */
  public Runner(Model model, int threads, long memoryBudgetBytes, Listener listener) {
    this(model, threads, memoryBudgetBytes, Precision.FLOAT32, listener);
  }

  public Runner(Model model, int threads, long memoryBudgetBytes, Precision precision, Listener listener) {
    this(model,
        new RunOptions().threads(threads).memoryBudget(memoryBudgetBytes).precision(precision).listener(listener));
  }

  /** Every output, in new tensors. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs) {
    final Map<String, Tensor> outputs = new LinkedHashMap<>();
    for (TensorSpec spec : get(runner -> Native.describeOutputs(runner, listener, Batch.toRead(inputs)))) {
      outputs.put(spec.name, Native.zerosLike(spec));
    }
    run(inputs, outputs);
    return outputs;
  }

  /** Computes the named outputs into tensors of their types and shapes. */
  public void run(Map<String, Tensor> inputs, Map<String, Tensor> outputs) {
    call(runner -> Native.run(runner, listener, Batch.toRead(inputs), Batch.toWrite(outputs)));
  }
}
