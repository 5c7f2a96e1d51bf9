package app;

import java.util.ArrayList;
import java.util.List;
import regio.Listener;
import regio.StepReport;

/** Keeps the losses and the sentences of a run. */
final class Log implements Listener {
  final List<String> sentences = new ArrayList<>();
  private final List<Double> losses = new ArrayList<>();

  @Override
  public void onStep(StepReport report) {
    losses.add(report.loss);
  }

  @Override
  public void onMessage(boolean isWarning, String sentence) {
    sentences.add(sentence);
  }

  double[] losses() { return losses.stream().mapToDouble(loss -> loss).toArray(); }
}
