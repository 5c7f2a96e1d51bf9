package regio;

/** One update. */
public final class StepReport {
  /** Counts from 1. */
  public final long step;
  /** 0 when unknown. */
  public final long totalSteps;
  /** Counts from 1 in a fit; 0 elsewhere. */
  public final long epoch;
  public final double loss;
  public final double learningRate;
  /** Before clipping. */
  public final double gradientNorm;
  public final double stepMs;
  /** The loss or a gradient was not finite, so nothing was updated. */
  public final boolean skipped;

  StepReport(long step, long totalSteps, long epoch, double loss, double learningRate, double gradientNorm,
      double stepMs, boolean skipped) {
    this.step = step;
    this.totalSteps = totalSteps;
    this.epoch = epoch;
    this.loss = loss;
    this.learningRate = learningRate;
    this.gradientNorm = gradientNorm;
    this.stepMs = stepMs;
    this.skipped = skipped;
  }
}
