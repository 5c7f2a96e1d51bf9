package regio;

/**
 * Follows a trainer, on the thread that called it. What a method throws ends that call as a cancel does, and reaches
 * its caller.
 */
public interface Listener {
  default void onStep(StepReport report) {}

  /** Before the first step, and after each epoch. */
  default void onValidation(long step, Evaluation evaluation) {}

  /** A sentence on something that was decided or that happened. */
  default void onMessage(boolean isWarning, String sentence) {}

  /** Asked between commands. True ends the call with {@code Kind.CANCELLED}; no weight is half updated. */
  default boolean cancelled() { return false; }
}
