package regio;

/** How a fit ended. */
public final class FitResult {
  /** In the order of the C API's. */
  public enum End { FINISHED, STOPPED_EARLY, CANCELLED }

  public final End end;
  /** With those before a resume. */
  public final long steps;
  public final long skippedSteps;
  /** The step that gave the weights; 0 for a solved head alone. */
  public final long keptStep;
  /** Sentences on what was kept, and how good it is beside guessing. Empty when cancelled. */
  public final String summary;
  /** Null without validation data. */
  public final Evaluation before;
  /** Of the weights as they will be saved. Also null when cancelled. */
  public final Evaluation after;
  private final long[] validationRows;

  FitResult(long end, long steps, long skippedSteps, long keptStep, String summary, Evaluation before, Evaluation after,
      long[] validationRows) {
    this.end = End.values()[(int) end];
    this.steps = steps;
    this.skippedSteps = skippedSteps;
    this.keptStep = keptStep;
    this.summary = summary;
    this.before = before;
    this.after = after;
    this.validationRows = validationRows;
  }

  /** Those of the data that the option "validation_split" held out. */
  public long[] validationRows() { return validationRows.clone(); }
}
