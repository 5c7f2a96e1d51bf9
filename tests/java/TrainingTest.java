package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertTrue;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.Test;
import regio.Batch;
import regio.Evaluation;
import regio.FitResult;
import regio.Image;
import regio.ImageRecipe;
import regio.Inspection;
import regio.Listener;
import regio.Model;
import regio.Prediction;
import regio.Predictor;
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

  @Test
  public void pixelsTrainAsTheirFilesDoOnTheCommandLine() throws Exception {
    writePhotos();
    regio(
        "finetune --data photos --out native.onnx --log log.jsonl --epochs 3 --batch 8 --flip --crop --mean 0.1 --std 0.01",
        MODEL);
    final Log log = new Log();
    try (Trainer trainer = new Trainer(model, options, stripes, log)) {
      trainer.fit(stripes, null);
      trainer.saveModel(pathOf("java.onnx"));
    }
    assertEquals(12, log.losses().length);
    assertLoggedLosses(log.losses());
    assertSameFile("native.onnx", "java.onnx");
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
  public void aFolderOfPeftGivesTheSameScores() {
    try (Trainer trainer = new Trainer(model, new TrainOptions().set("lora_rank", 2).set("learning_rate", 0.01))) {
      trainer.step(new Batch(ramp(2), Tensor.of(new long[] {3, 5}, 2)));
      trainer.savePeftAdapter(pathOf("peft"));
      assertArrayEquals(scoresOf(trainer.model()), scoresOf(model.withAdapter(pathOf("peft"))), 1e-3f);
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
  public void aFitTellsItsResultAndTheModelPredictsAsItEvaluates() {
    try (Trainer trainer =
             new Trainer(model, options.set("validation_split", 0.25).set("head_change", "replace"), stripes)) {
      assertNull(trainer.result());
      trainer.fit(stripes);
      final FitResult result = trainer.result();
      assertEquals(FitResult.End.FINISHED, result.end);
      assertEquals(8, result.validationRows().length);
      assertEquals(8, result.after.examples);
      assertTrue(result.after.loss < result.before.loss);
      assertTrue(trainer.notes().toString(), trainer.notes().toString().contains("Replaced"));
      try (Model tuned = trainer.model(); Predictor predictor = new Predictor(tuned);
           Image image = recipe.image(Stripes.pixelsOf(20))) {
        final List<Prediction> all = predictor.predict(stripes, 0);
        final Evaluation evaluation = tuned.evaluate(stripes);
        assertEquals(evaluation.accuracy * Stripes.COUNT,
            all.stream().filter(one -> one.classes.get(0).index == Stripes.labelOf(one.row)).count(), 0);
        assertTrue(Double.isNaN(evaluation.wer) && Double.isNaN(evaluation.classes.get(0).ap50));
        final Tensor input = Tensor.zeros(Type.FLOAT32, 1, 1, 28, 28);
        image.fill(input, 0);
        for (Prediction same :
            List.of(predictor.predict(image, 1), predictor.predict(Map.of("image", input), 1).get(0))) {
          assertEquals(1, same.classes.size());
          assertEquals("upright", same.classes.get(0).name);
          assertEquals(all.get(20).classes.get(0).probability, same.classes.get(0).probability, 1e-5);
          assertTrue(same.boxes == null && same.text == null && same.values == null);
        }
      }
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
