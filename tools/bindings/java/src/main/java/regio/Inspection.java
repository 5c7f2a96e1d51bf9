package regio;

import java.util.List;

/** A dry run of training. The figures are 0 where something blocks it. */
public final class Inspection {
  /** For one batch. */
  public final long forwardFlops;
  public final long stepFlops;
  /** The resident memory that this process, with its virtual machine, would reach in training. */
  public final long peakBytes;
  /** The examples that would be computed at once. */
  public final long microBatch;
  public final List<TensorSpec> trainedWeights;
  public final List<String> runBlockers;
  public final List<String> trainBlockers;
  public final List<String> notes;
  /** Every decision of the run, as JSON. */
  public final String recipe;

  Inspection(long forwardFlops, long stepFlops, long peakBytes, long microBatch, TensorSpec[] trainedWeights,
      String[] runBlockers, String[] trainBlockers, String[] notes, String recipe) {
    this.forwardFlops = forwardFlops;
    this.stepFlops = stepFlops;
    this.peakBytes = peakBytes;
    this.microBatch = microBatch;
    this.trainedWeights = Native.list(trainedWeights);
    this.runBlockers = Native.list(runBlockers);
    this.trainBlockers = Native.list(trainBlockers);
    this.notes = Native.list(notes);
    this.recipe = recipe;
  }
}
