package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.junit.Test;
import regio.Batch;
import regio.Dataset;
import regio.Evaluation;
import regio.Image;
import regio.ImageRecipe;
import regio.Listener;
import regio.Model;
import regio.Precision;
import regio.RegioException;
import regio.Runner;
import regio.StepReport;
import regio.Tensor;
import regio.TrainOptions;
import regio.Trainer;
import regio.Type;

/** Mistakes and failing callbacks are exceptions, and never crashes. */
public class MisuseTest extends WithModel {
  private Consumer<String> hook = place -> {};
  private boolean cancels;

  private final Listener listener = new Listener() {
    @Override
    public void onStep(StepReport report) {
      hook.accept("step " + report.step);
    }

    @Override
    public void onValidation(long step, Evaluation evaluation) {
      hook.accept("validation " + step);
    }

    @Override
    public void onMessage(boolean isWarning, String sentence) {
      hook.accept("message");
    }

    @Override
    public boolean cancelled() {
      hook.accept("cancelled");
      return cancels;
    }
  };

  private final Dataset hooked = new Stripes(recipe, "lying", "upright") {
    @Override
    public Batch read(long row, long seed) {
      hook.accept((seed == 0 ? "check " : "read ") + row);
      return super.read(row, seed);
    }
  };

  private void at(String place, Runnable action) {
    hook = reached -> {
      if (reached.equals(place)) {
        hook = later -> {};
        action.run();
      }
    };
  }

  private Error throwAt(String place) {
    final Error planted = new Error(place);
    at(place, () -> { throw planted; });
    return planted;
  }

  @Test
  public void whatCallbacksThrowReachesTheCallerAndTheFitGoesOn() {
    final byte[] undisturbed;
    try (Trainer trainer = new Trainer(model, options, hooked, DEAF)) {
      trainer.fit(hooked, hooked);
      undisturbed = trainer.adapterBytes();
    }
    for (String place :
        List.of("message", "cancelled", "check 9", "read 9", "step 2", "step 12", "validation 0", "validation 4")) {
      try (Trainer trainer = new Trainer(model, options, hooked, listener)) {
        assertSame(throwAt(place), assertThrows(place, Error.class, () -> trainer.fit(hooked, hooked)));
        trainer.fit(hooked, hooked);
        assertArrayEquals(place, undisturbed, trainer.adapterBytes());
      }
    }
    assertSame(throwAt("cancelled"), assertThrows(Error.class, () -> new Trainer(model, options, hooked, listener)));
    assertSame(throwAt("check 3"), assertThrows(Error.class, () -> model.inspect(options, hooked)));
  }

  @Test
  public void everyLongCallCanBeCancelled() {
    try (Trainer trainer = new Trainer(model, options, stripes, listener);
         Runner runner = new Runner(model, 1, 0, Precision.MIXED, listener)) {
      cancels = true;
      assertCancelled(() -> new Trainer(model, options, null, listener));
      assertCancelled(() -> trainer.fit(stripes, null));
      assertCancelled(() -> trainer.evaluate(stripes));
      assertCancelled(() -> runner.run(ramp(1)));
      cancels = false;
      assertEquals(Stripes.COUNT, trainer.evaluate(stripes).examples);
    }
  }

  @Test
  public void closedHandlesRefuseAndWhatWasMadeFromThemLives() {
    final Runner runner = new Runner(model);
    final Image image = recipe.image(ByteBuffer.allocate(4), 1, 1);
    final float[] scores = scoresOf(Model.load(MODEL));
    final String output = model.scoredOutput();
    closeHandles();
    assertArrayEquals(scores, runner.run(ramp(2)).get(output).toFloats(), 0);
    final Tensor input = Tensor.zeros(Type.FLOAT32, 1, 1, 28, 28);
    image.fill(input, 0);
    assertEquals(90, input.toFloats()[0], 1e-4);
    runner.close();
    runner.close();
    image.close();
    assertRefused(IllegalStateException.class, "the Runner is closed", () -> runner.run(ramp(1)));
    assertRefused(IllegalStateException.class, "the Image is closed", () -> image.fill(input, 0));
    assertRefused(IllegalStateException.class, "the Model is closed", () -> new Trainer(model, options));
    assertRefused(IllegalStateException.class, "the ImageRecipe is closed", recipe::input);
  }

  @Test
  public void busyTrainersRefuseOtherCallsAndCloseAfterwards() {
    final Trainer trainer = new Trainer(model, options, stripes, listener);
    final List<String> done = new ArrayList<>();
    at("step 1", () -> {
      assertRefused(IllegalStateException.class, "is in a call", trainer::weights);
      CompletableFuture.runAsync(() -> assertRefused(IllegalStateException.class, "is in a call", trainer::model))
          .join();
      done.add(scoresOf(Model.load(MODEL)).length + " scores");
      trainer.close();
      at("step 12", () -> done.add("finished"));
    });
    trainer.fit(stripes, null);
    assertEquals(List.of("20 scores", "finished"), done);
    assertRefused(IllegalStateException.class, "the Trainer is closed", trainer::weights);
  }

  @Test
  public void wrongBuffersAreRefused() {
    final Class<IllegalArgumentException> wrong = IllegalArgumentException.class;
    final ByteBuffer direct = ByteBuffer.allocateDirect(44).order(ByteOrder.nativeOrder());
    assertRefused(wrong, "not direct", () -> Tensor.wrap(ByteBuffer.allocate(4), Type.UINT8, 4));
    assertRefused(wrong, "BIG_ENDIAN", () -> Tensor.wrap(ByteBuffer.allocateDirect(4), Type.FLOAT32, 1));
    assertRefused(wrong, "takes 48 bytes, but 44 remain", () -> Tensor.wrap(direct, Type.FLOAT32, 12));
    assertRefused(wrong, "no buffer can hold", () -> Tensor.wrap(direct, Type.FLOAT32, -1, -11));
    assertRefused(wrong, "no buffer can hold", () -> Tensor.zeros(Type.FLOAT32, 1L << 31, 1L << 31));
    assertRefused(wrong, "takes 12 bytes, but 8", () -> Tensor.of(new float[2], 3));
    assertRefused(RegioException.class, "need 48 bytes, but their buffer has 44", () -> recipe.image(direct, 3, 4));
    assertRefused(RegioException.class, "-3 high", () -> recipe.image(direct, -3, 1));

    try (Runner runner = new Runner(model); Image image = recipe.image(direct, 1, 11)) {
      final Consumer<Tensor> runInto = scores -> runner.run(ramp(1), Map.of(model.scoredOutput(), scores));
      final Tensor eleven = Tensor.wrap(direct, Type.FLOAT32, 1, 11);
      assertRefused(RegioException.class, "but its buffer is float32 [1, 11]", () -> runInto.accept(eleven));
      assertRefused(RegioException.class, "but its buffer is float32 [1, 11]", () -> image.fill(eleven, 0));
      direct.position(1).limit(41);
      assertRefused(
          RegioException.class, "not aligned", () -> runInto.accept(Tensor.wrap(direct, Type.FLOAT32, 1, 10)));
      final Tensor readOnly = Tensor.wrap(direct.asReadOnlyBuffer().order(direct.order()), Type.FLOAT32, 1, 10);
      assertRefused(wrong, "read-only", () -> runInto.accept(readOnly));
      assertRefused(wrong, "read-only", () -> image.fill(readOnly, 0));
    }
  }

  @Test
  public void wrongOptionsAndTextsAreRefused() {
    final Map<TrainOptions, String> refusals = Map.of(new TrainOptions().set("epoch", 3),
        "there is no option \"epoch\"", new TrainOptions().set("epochs", 2.5), "epochs takes an integer",
        new TrainOptions().set("learning_rate", 0.1, 0.2), "learning_rate takes a number",
        new TrainOptions().set("optimizer", "adam"), "one of adamw|sgd", new TrainOptions().set("freeze", "a\0b"),
        "U+0000", new TrainOptions().set("freeze", "🦓".substring(1)), "surrogate");
    refusals.forEach(
        (given, part) -> assertRefused(IllegalArgumentException.class, part, () -> new Trainer(model, given)));
    assertRefused(RegioException.class, "set lora_rank", () -> new Trainer(model, options.set("lora_alpha", 2)));
    assertEquals(
        RegioException.Kind.IO, assertRefused(RegioException.class, "🦓", () -> Model.load("🦓.onnx")).kind());
    assertEquals(RegioException.Kind.IO, assertThrows(RegioException.class, () -> Model.load(-1, 0, 9)).kind());
    assertRefused(RegioException.class, "not a safetensors file", () -> model.withAdapter(ByteBuffer.allocate(20)));
  }

  @Test
  public void nullsAreRefused() {
    final Dataset withoutRows = new Stripes(recipe, "lying", "upright") {
      @Override
      public Batch read(long row, long seed) {
        return null;
      }
    };
    try (Trainer trainer = new Trainer(model, options, stripes, DEAF)) {
      assertThrows(NullPointerException.class, () -> Model.load((String) null));
      assertThrows(NullPointerException.class, () -> trainer.fit(null, null));
      assertThrows(NullPointerException.class, () -> trainer.step(null));
      assertThrows(NullPointerException.class, () -> trainer.evaluate(null));
      assertThrows(NullPointerException.class, () -> trainer.evaluate(withoutRows));
      assertThrows(NullPointerException.class, () -> trainer.saveModel(null));
      assertThrows(NullPointerException.class, () -> trainer.evaluate(new Stripes(recipe, "lying", null)));
      assertThrows(NullPointerException.class, () -> new Batch((Tensor) null, null));
      assertThrows(NullPointerException.class, () -> new ImageRecipe(model, null));
      assertThrows(NullPointerException.class, () -> new Trainer(model, new TrainOptions().set(null, 1)));
      assertThrows(NullPointerException.class, () -> new Trainer(model, options, null, null));
      assertThrows(NullPointerException.class, () -> new Runner(model, 0, 0, null));
    }
  }
}
