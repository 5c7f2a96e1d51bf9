package regio;

import java.util.Objects;

/** How a runner, a predictor or a generator computes. */
public final class RunOptions {
  private long threads;
  private long memoryBudgetBytes;
  private long mixed;
  private Listener listener = Native.DEAF;

  /** With 0, the default, there is one for each processor. */
  public RunOptions threads(int count) {
    threads = count;
    return this;
  }

  /** Bounds the resident memory of the whole process; 0 does not. */
  public RunOptions memoryBudget(long bytes) {
    memoryBudgetBytes = bytes;
    return this;
  }

  /** FLOAT32 by default. */
  public RunOptions precision(Precision precision) {
    mixed = Objects.requireNonNull(precision, "precision") == Precision.MIXED ? 1 : 0;
    return this;
  }

  /** Is asked whether to cancel. */
  public RunOptions listener(Listener given) {
    listener = Objects.requireNonNull(given, "listener");
    return this;
  }

  Listener listener() { return listener; }
}
