package regio;

import java.util.List;

/** How a model does on some examples. */
public final class Evaluation {
  /** One class, under its name or else its number. */
  public static final class ClassResult {
    public final String name;
    /** Examples of this class. */
    public final long labelled;
    /** Examples that were taken for it. */
    public final long predicted;
    public final long correct;

    ClassResult(String name, long labelled, long predicted, long correct) {
      this.name = name;
      this.labelled = labelled;
      this.predicted = predicted;
      this.correct = correct;
    }
  }

  public final long examples;
  public final double loss;
  /** A fraction; NaN where no classes are picked. */
  public final double accuracy;
  /** The intersection over union of masks; otherwise NaN. */
  public final double iou;
  /** The root of the mean squared error, in the labels' units; NaN but for a loss on numbers. */
  public final double rmse;
  /** Likewise, the mean absolute error. */
  public final double mae;
  /** Of always guessing the commonest class of these examples; or NaN. */
  public final double guessAccuracy;
  /** Of always guessing the mean of each column of their targets; or NaN. */
  public final double guessRmse;
  /** Those that were labelled or predicted. */
  public final List<ClassResult> classes;

  Evaluation(long examples, double loss, double accuracy, double iou, double rmse, double mae, double guessAccuracy,
      double guessRmse, ClassResult[] classes) {
    this.examples = examples;
    this.loss = loss;
    this.accuracy = accuracy;
    this.iou = iou;
    this.rmse = rmse;
    this.mae = mae;
    this.guessAccuracy = guessAccuracy;
    this.guessRmse = guessRmse;
    this.classes = Native.list(classes);
  }
}
