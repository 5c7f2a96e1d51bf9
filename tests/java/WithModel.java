package app;

import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.Map;
import org.junit.After;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.TemporaryFolder;
import regio.ImageOptions;
import regio.ImageRecipe;
import regio.Listener;
import regio.Model;
import regio.Runner;
import regio.Tensor;
import regio.TrainOptions;

/** The demo's classifier of 28 x 28 grey images, and data for it. */
public abstract class WithModel {
  static final String MODEL = System.getProperty("regio.model");
  static final Listener DEAF = new Listener() {};

  @Rule public final TemporaryFolder folder = new TemporaryFolder();
  final Model model = Model.load(MODEL);
  final ImageRecipe recipe = new ImageRecipe(model, new ImageOptions().flip(true).crop(true).mean(0.1).deviation(0.01));
  final Stripes stripes = new Stripes(recipe, "lying", "upright");
  final TrainOptions options = new TrainOptions().set("epochs", 3).set("batch_size", 8);

  @After
  public void closeHandles() {
    model.close();
    recipe.close();
  }

  static Map<String, Tensor> ramp(int count) {
    final float[] pixels = new float[count * 28 * 28];
    for (int at = 0; at < pixels.length; ++at) {
      pixels[at] = at % 251;
    }
    return Map.of("image", Tensor.of(pixels, count, 1, 28, 28));
  }

  /** Closes the model. */
  static float[] scoresOf(Model given) {
    try (given; Runner runner = new Runner(given)) {
      return runner.run(ramp(2)).get(given.scoredOutput()).toFloats();
    }
  }

  static <T extends Throwable> T assertRefused(Class<T> type, String part, ThrowingRunnable call) {
    final T thrown = assertThrows(type, call);
    assertTrue(thrown.getMessage(), thrown.getMessage().contains(part));
    return thrown;
  }

  String pathOf(String name) { return folder.getRoot() + "/" + name; }
}
