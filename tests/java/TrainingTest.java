package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertTrue;

import java.awt.image.BufferedImage;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import org.junit.Test;
import regio.Batch;
import regio.Evaluation;
import regio.ImageRecipe;
import regio.Inspection;
import regio.Listener;
import regio.Model;
import regio.RegioException;
import regio.StepReport;
import regio.Tensor;
import regio.TrainOptions;
import regio.Trainer;
import regio.Type;

public class TrainingTest extends WithModel {
  private static double normOf(float[] values) {
    return Math.sqrt(IntStream.range(0, values.length).mapToDouble(at -> values[at] * values[at]).sum());
  }

  private void writePhotos() throws Exception {
    for (int row = 0; row < Stripes.COUNT; ++row) {
      final BufferedImage photo = new BufferedImage(Stripes.WIDTH, Stripes.HEIGHT, BufferedImage.TYPE_INT_ARGB);
      for (int at = 0; at < Stripes.HEIGHT * Stripes.WIDTH; ++at) {
        photo.setRGB(
            at % Stripes.WIDTH, at / Stripes.WIDTH, Stripes.argbOf(row, at / Stripes.WIDTH, at % Stripes.WIDTH));
      }
      final File file =
          new File(pathOf("photos/" + stripes.classNames().get(Stripes.labelOf(row)) + "/" + (10 + row) + ".png"));
      Files.createDirectories(file.toPath().getParent());
      assertTrue(ImageIO.write(photo, "png", file));
    }
  }

  @Test
  public void pixelsTrainAsTheirFilesDoOnTheCommandLine() throws Exception {
    writePhotos();
    final Process command = new ProcessBuilder(System.getProperty("regio.command"), "finetune", MODEL, "--data",
        pathOf("photos"), "--out", pathOf("native.onnx"), "--log", pathOf("log.jsonl"), "--epochs", "3", "--batch", "8",
        "--flip", "--crop", "--mean", "0.1", "--std", "0.01")
                                .redirectErrorStream(true)
                                .start();
    final String printed = new String(command.getInputStream().readAllBytes());
    assertEquals(printed, 0, command.waitFor());
    final double[] expected = Pattern.compile("\"loss\": ?([^,}]+)")
                                  .matcher(Files.readString(Path.of(pathOf("log.jsonl"))))
                                  .results()
                                  .mapToDouble(found -> Double.parseDouble(found.group(1)))
                                  .toArray();

    final List<Double> losses = new ArrayList<>();
    final Listener log = new Listener() {
      @Override
      public void onStep(StepReport report) {
        losses.add(report.loss);
      }
    };
    try (Trainer trainer = new Trainer(model, options, stripes, log)) {
      trainer.fit(stripes, null);
      trainer.saveModel(pathOf("java.onnx"));
    }
    assertEquals(12, expected.length);
    assertArrayEquals(expected, losses.stream().mapToDouble(loss -> loss).toArray(), 0);
    assertArrayEquals(
        Files.readAllBytes(Path.of(pathOf("native.onnx"))), Files.readAllBytes(Path.of(pathOf("java.onnx"))));
  }

  @Test
  public void namesOutsideTheBasicPlaneSurvive() throws Exception {
    final List<String> names = List.of("🦓 lying", "𠮷 \"upright\"");
    final Stripes named = new Stripes(recipe, names.toArray(new String[0]));
    final List<String> heard = new ArrayList<>();
    final Listener listener = new Listener() {
      @Override
      public void onValidation(long step, Evaluation evaluation) {
        heard.add(step + " " + evaluation.classes.get(0).name);
      }

      @Override
      public void onMessage(boolean isWarning, String sentence) {
        heard.add(sentence.substring(0, 8));
      }
    };
    try (
        Trainer trainer = new Trainer(model, options.set("epochs", 8).set("head_change", "replace"), named, listener)) {
      trainer.fit(named, named);
      final Evaluation.ClassResult second = trainer.evaluate(named).classes.get(1);
      assertEquals(List.of(names.get(1), 16L, 16L, 16L),
          List.of(second.name, second.labelled, second.predicted, second.correct));
      trainer.saveModel(pathOf("🦓.onnx"));
    }
    assertTrue(heard.toString(), heard.containsAll(List.of("Replaced", "0 🦓 lying", "4 🦓 lying")));
    try (Model tuned = Model.load(pathOf("🦓.onnx")); ImageRecipe recorded = new ImageRecipe(tuned)) {
      assertEquals(names, tuned.classNames());
      assertTrue(new String(tuned.toBytes(), "UTF-8").contains("🦓 lying"));
      assertEquals(recipe.metadata(), recorded.metadata());
      assertEquals("0.01", tuned.metadata().get("regio.image.std"));
    }
  }

  @Test
  public void everyFormOfTheResultGivesTheSameScores() throws Exception {
    try (Trainer trainer = new Trainer(model, options.set("lora_rank", 2), stripes, DEAF)) {
      trainer.fit(stripes, null);
      final Tensor scores = Tensor.zeros(Type.FLOAT32, 2, 12);
      trainer.run(ramp(2), Map.of(model.scoredOutput(), scores));
      trainer.saveAdapter(pathOf("adapter"));
      final Model adapted = model.withAdapter(ByteBuffer.wrap(trainer.adapterBytes()));
      adapted.save(pathOf("merged.onnx"));
      for (Model form : List.of(trainer.model(), model.withAdapter(pathOf("adapter")),
               Model.load(pathOf("merged.onnx")), Model.load(ByteBuffer.wrap(adapted.toBytes())), adapted)) {
        assertArrayEquals(scores.toFloats(), scoresOf(form), 1e-3f);
      }
    }
  }

  @Test
  public void stepsGoOnFromTheirCheckpoint() {
    final Batch batch = new Batch(ramp(2), Tensor.of(new long[] {3, 5}, 2));
    final TrainOptions sgd =
        new TrainOptions().set("optimizer", "sgd").set("learning_rate", 0.001).set("schedule", "constant");
    try (Trainer first = new Trainer(model, sgd); Trainer second = new Trainer(model, sgd)) {
      assertFalse(second.loadCheckpoint(pathOf("checkpoint")));
      final StepReport start = first.step(batch);
      first.saveCheckpoint(pathOf("checkpoint"));
      assertTrue(second.loadCheckpoint(pathOf("checkpoint")));
      final StepReport resumed = second.step(batch);
      assertEquals(2, resumed.step);
      assertEquals(0.001, resumed.learningRate, 0);
      assertEquals(first.step(batch).loss, resumed.loss, 0);
      assertNotEquals(start.loss, resumed.loss, 0);
      assertEquals(
          0, first.step(ramp(2), Map.of(model.scoredOutput(), Tensor.zeros(Type.FLOAT32, 2, 10))).gradientNorm, 0);
    }
  }

  @Test
  public void flatWeightsAndDeltasPassBetweenTrainers() {
    options.set("train_head", true);
    try (Trainer client = new Trainer(model, options, stripes, DEAF);
         Trainer server = new Trainer(model, options, stripes, DEAF)) {
      final float[] start = server.flatWeights();
      client.fit(stripes, null);
      final float[] delta = client.flatDelta(start, 0, 0);
      assertTrue(normOf(delta) > 0.01);
      assertEquals(0.01, normOf(client.flatDelta(start, 0.01, 0)), 1e-6);
      assertTrue(normOf(client.flatDelta(start, 0.01, 1)) > 0.03);
      final float[] sum = start.clone();
      for (int at = 0; at < sum.length; ++at) {
        sum[at] += delta[at];
      }
      server.setFlatWeights(sum);
      assertArrayEquals(client.flatWeights(), server.flatWeights(), 1e-6f);
      assertEquals(client.evaluate(stripes).loss, server.evaluate(stripes).loss, 1e-5);
      assertRefused(RegioException.class, String.valueOf(sum.length), () -> server.setFlatWeights(new float[3]));
      assertRefused(RegioException.class, String.valueOf(sum.length), () -> server.flatDelta(new float[3], 0, 0));
    }
  }

  @Test
  public void listsReachTheirOptions() {
    final Batch batch = new Batch(ramp(1), Tensor.of(new long[] {3}, 1));
    final String term = "output=" + model.scoredOutput() + ",labels=labels,weight=0.5";
    try (Trainer plain = new Trainer(model, options);
         Trainer halved = new Trainer(model, new TrainOptions().set("loss_terms", term));
         Trainer weighted = new Trainer(model, new TrainOptions().set("class_weights", 1.0, 2.0))) {
      assertEquals(plain.step(batch).loss / 2, halved.step(batch).loss, 1e-5);
      assertRefused(RegioException.class, "2 ", () -> weighted.step(batch));
    }
  }

  @Test
  public void anInspectionNamesWhatWouldTrain() {
    final Inspection found = model.inspect(options.set("train_head", true), stripes);
    try (Trainer trainer = new Trainer(model, options, stripes, DEAF)) {
      assertEquals(2, found.trainedWeights.size());
      assertEquals(trainer.weights().toString(), found.trainedWeights.toString());
    }
    assertTrue(found.forwardFlops > 0 && found.stepFlops > found.forwardFlops && found.peakBytes > 0);
    assertEquals(8, found.microBatch);
    assertTrue(found.recipe.startsWith("{"));
    assertEquals(
        1, model.inspect(new TrainOptions().set("train_pattern", "no such weight"), null).trainBlockers.size());
    assertEquals("[image: FLOAT32 [-1, 1, 28, 28]]", model.inputs().toString());
    assertFalse(model.givesProbabilities());
  }
}
