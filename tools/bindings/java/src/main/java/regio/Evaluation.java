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
    /** For boxes, which the counts are then of: the average precision at an IoU of 0.5; or NaN. */
    public final double ap50;

    ClassResult(String name, long labelled, long predicted, long correct, double ap50) {
      this.name = name;
      this.labelled = labelled;
      this.predicted = predicted;
      this.correct = correct;
      this.ap50 = ap50;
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
  /** The word error rate of a model that writes; or NaN. */
  public final double wer;
  /** The mean average precision of boxes at an IoU of 0.5; or NaN. */
  public final double map50;
  /** The mean of that over IoUs from 0.5 to 0.95; or NaN. */
  public final double map;
  /** The share of anchors whose embedding lies nearest to their positive's; or NaN. */
  public final double recall;
  /** Those that were labelled or predicted. */
  public final List<ClassResult> classes;

  Evaluation(long examples, double loss, double accuracy, double iou, double rmse, double mae, double guessAccuracy,
      double guessRmse, double wer, double map50, double map, double recall, ClassResult[] classes) {
    this.examples = examples;
    this.loss = loss;
    this.accuracy = accuracy;
    this.iou = iou;
    this.rmse = rmse;
    this.mae = mae;
    this.guessAccuracy = guessAccuracy;
    this.guessRmse = guessRmse;
    this.wer = wer;
    this.map50 = map50;
    this.map = map;
    this.recall = recall;
    this.classes = Native.list(classes);
  }
}
