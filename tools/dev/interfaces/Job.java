import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import regio.Batch;
import regio.DataOptions;
import regio.Examples;
import regio.Listener;
import regio.Model;
import regio.Prediction;
import regio.Predictor;
import regio.RunOptions;
import regio.StepReport;
import regio.Tensor;
import regio.TrainOptions;
import regio.Trainer;

/** The jobs of launch.py, through the JNI binding. The end of the process frees what they make. */
public final class Job {
  private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

  private Job() {}

  private static void tune(String path, String folder) {
    Model model = Model.load(path);
    Examples photos = Examples.open(folder, model, new DataOptions().set("flip", true));
    TrainOptions options = new TrainOptions().set("batch_size", 4).set("steps", 6);
    options.set("validation_split", 0.25).set("precision", "float32");
    Trainer trainer = new Trainer(model, options, photos, new Listener() {
      @Override
      public void onStep(StepReport report) {
        OUT.println("step " + report.loss);
      }
    });
    trainer.fit(photos);
    OUT.println("after " + trainer.result().after.loss);

    Model tuned = trainer.model();
    Examples unlabelled = Examples.open(folder, tuned, new DataOptions().use(DataOptions.Use.PREDICTION));
    for (Prediction said : new Predictor(tuned).predict(unlabelled, 1)) {
      OUT.println(said.classes.get(0).name + " " + said.classes.get(0).probability);
    }
  }

  private static void printBest(String name, int repeats, Runnable work) {
    long best = Long.MAX_VALUE;
    for (int turn = 0; turn < repeats; ++turn) {
      long start = System.nanoTime();
      work.run();
      best = Math.min(best, System.nanoTime() - start);
    }
    OUT.println(name + " " + best / 1e6);
  }

  private static Map<String, Tensor> images(int rows) {
    float[] values = new float[rows * 3 * 224 * 224];
    Arrays.fill(values, 0.5f);
    return Map.of("x", Tensor.of(values, rows, 3, 224, 224));
  }

  private static void timeCalls(String path) {
    Map<String, Tensor> one = images(1);
    RunOptions running = new RunOptions().threads(1);
    printBest("load", 3, () -> new Predictor(Model.load(path), running).predict(one, 1));
    Model model = Model.load(path);
    Predictor predictor = new Predictor(model, running);
    printBest("prediction", 50, () -> predictor.predict(one, 1));
    Trainer trainer = new Trainer(model, new TrainOptions().set("learning_rate", 1e-5).set("threads", 1));
    Batch batch = new Batch(images(8), Tensor.of(new long[8], 8));
    printBest("step", 5, () -> trainer.step(batch));
  }

  public static void main(String[] words) {
    if (words.length == 2) {
      tune(words[0], words[1]);
    } else {
      timeCalls(words[0]);
    }
  }
}
