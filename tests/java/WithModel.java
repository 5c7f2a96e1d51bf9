package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.After;
import org.junit.Rule;
import org.junit.function.ThrowingRunnable;
import org.junit.rules.TemporaryFolder;
import regio.ImageOptions;
import regio.ImageRecipe;
import regio.Listener;
import regio.Model;
import regio.RegioException;
import regio.Runner;
import regio.Tensor;
import regio.TrainOptions;

/** The demo's classifier of 28 x 28 grey images, and data for it. */
public abstract class WithModel {
  static final String MODEL = System.getProperty("regio.model");
  /** The folder that write_models.cpp fills. */
  static final String TINY = System.getProperty("regio.tiny");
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

  static void assertCancelled(ThrowingRunnable call) {
    assertEquals(RegioException.Kind.CANCELLED, assertThrows(RegioException.class, call).kind());
  }

  String pathOf(String name) { return folder.getRoot() + "/" + name; }

  /** Makes the folders on the way. */
  File fileAt(String name) throws IOException {
    final File file = new File(pathOf(name));
    Files.createDirectories(file.toPath().getParent());
    return file;
  }

  String write(String name, String text) throws IOException {
    return Files.writeString(fileAt(name).toPath(), text).toString();
  }

  /** The stripes, in a folder for each class under photos/. */
  void writePhotos() throws IOException {
    for (int row = 0; row < Stripes.COUNT; ++row) {
      Stripes.writePng(
          row, fileAt("photos/" + stripes.classNames().get(Stripes.labelOf(row)) + "/" + (10 + row) + ".png"));
    }
  }

  String regio(String line, String... more) throws IOException, InterruptedException {
    return Commands.regio(folder.getRoot().toPath(), line, more);
  }

  /** That the command wrote these to log.jsonl. */
  void assertLoggedLosses(double[] losses) throws IOException {
    assertTrue(losses.length > 0);
    assertArrayEquals(Commands.numbers("loss", Files.readString(Path.of(pathOf("log.jsonl")))), losses, 0);
  }

  void assertSameFile(String expected, String actual) throws IOException {
    assertArrayEquals(Files.readAllBytes(Path.of(pathOf(expected))), Files.readAllBytes(Path.of(pathOf(actual))));
  }
}
