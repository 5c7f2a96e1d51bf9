package regio;

/**
 * Follows long work, on the thread that asked for it. What a method throws ends that call as a cancel does, and reaches
 * its caller.
 */
public interface Listener {
  default void onStep(StepReport report) {}

  /** Before the first step, and after each epoch. */
  default void onValidation(long step, Evaluation evaluation) {}

  /** A sentence on something that was decided or that happened. */
  default void onMessage(boolean isWarning, String sentence) {}

  /** How many examples have been read while data is opened. {@code total} is 0 if unknown. */
  default void onProgress(long done, long total) {}

  /** Asked between commands. True ends the call with {@code Kind.CANCELLED}; no weight is half updated. */
  default boolean cancelled() { return false; }
}
