package app;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.ByteArrayInputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import java.util.function.ToDoubleFunction;
import java.util.stream.Collectors;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.sound.sampled.AudioFileFormat;
import javax.sound.sampled.AudioFormat;
import javax.sound.sampled.AudioInputStream;
import javax.sound.sampled.AudioSystem;
import org.junit.Test;
import regio.DataOptions;
import regio.Evaluation;
import regio.Example;
import regio.Examples;
import regio.FitResult;
import regio.Listener;
import regio.Model;
import regio.Pixels;
import regio.Prediction;
import regio.Predictor;
import regio.RegioException;
import regio.StepReport;
import regio.Trainer;

/** Every kind of data gives what it gives the command, from files and from memory. */
public class ExamplesTest extends WithModel {
  private final Iterable<Example> photos = made(
      Stripes.COUNT, row -> Example.photo(Stripes.pixelsOf(row)).label(stripes.classNames().get(Stripes.labelOf(row))));

  private static Iterable<Example> made(int count, IntFunction<Example> make) {
    return () -> IntStream.range(0, count).mapToObj(make).iterator();
  }

  private static Stream<Prediction.Guess> guessesOf(Prediction prediction) {
    return Stream.concat(
        prediction.classes.stream(), prediction.boxes == null ? Stream.of() : prediction.boxes.stream());
  }

  /** Tunes {@code base} three ways, and leaves the result in java.onnx. */
  private void assertTunesAsTheCommand(
      String base, String data, String flags, DataOptions how, Iterable<Example> memory) throws Exception {
    final String printed =
        regio("finetune --json --out native.onnx --log log.jsonl --epochs 3 --batch 8 --data " + data + flags, base);
    try (Model loaded = Model.load(base); Examples files = Examples.open(pathOf(data), loaded, how);
         Examples given = Examples.of(memory, loaded, how)) {
      assertEquals(files.classNames(), given.classNames());
      for (Examples examples : List.of(files, given)) {
        final Log log = new Log();
        try (Trainer trainer = new Trainer(loaded, options, examples, log)) {
          trainer.fit(examples);
          trainer.saveModel(pathOf("java.onnx"));
          assertEquals(Commands.numbers("steps", printed)[0], trainer.result().steps, 0);
        }
        assertLoggedLosses(log.losses());
        assertSameFile("native.onnx", "java.onnx");
      }
    }
  }

  /** Of java.onnx, whose figures must all be those of the command. */
  private Evaluation evaluated(String data) throws Exception {
    final String printed = regio("eval java.onnx --json --data " + data);
    try (Model tuned = Model.load(pathOf("java.onnx"));
         Examples examples = Examples.open(pathOf(data), tuned, new DataOptions().use(DataOptions.Use.EVALUATION))) {
      final Evaluation found = tuned.evaluate(examples);
      final String keys = "examples|loss|accuracy|iou|rmse|mae|wer|map50|map|recall|guess_accuracy|guess_rmse";
      assertArrayEquals(
          Arrays.stream(keys.split("\\|")).mapToDouble(key -> Commands.numbers(key, printed)[0]).toArray(),
          new double[] {found.examples, found.loss, found.accuracy, found.iou, found.rmse, found.mae, found.wer,
              found.map50, found.map, found.recall, found.guessAccuracy, found.guessRmse},
          0);
      return found;
    }
  }

  /** What java.onnx says of a file of one example, which must be what the command says and what memory gives. */
  private Prediction predicted(String file, Example same) throws Exception {
    final String printed = regio("predict java.onnx --json " + file);
    try (Model tuned = Model.load(pathOf("java.onnx")); Predictor predictor = new Predictor(tuned);
         Examples one = Examples.open(pathOf(file), tuned, new DataOptions().use(DataOptions.Use.PREDICTION))) {
      final Prediction read = predictor.predict(one, 1).get(0);
      assertEquals(one.describe(0), read.example);
      assertTrue(read.example, read.example.contains(file));
      for (Prediction prediction : List.of(read, predictor.predict(same, 1))) {
        assertEquals(Commands.texts("name", printed),
            guessesOf(prediction).map(guess -> guess.name).collect(Collectors.toList()));
        assertArrayEquals(Commands.numbers("probability", printed),
            guessesOf(prediction).mapToDouble(guess -> guess.probability).toArray(), 0);
        if (prediction.boxes != null) {
          assertArrayEquals(Commands.numbers("box", printed),
              prediction.boxes.stream()
                  .flatMapToDouble(box -> DoubleStream.of(box.left, box.top, box.right, box.bottom))
                  .toArray(),
              0);
        }
      }
      return read;
    }
  }

  @Test
  public void photos() throws Exception {
    writePhotos();
    assertTunesAsTheCommand(MODEL, "photos", " --flip --crop --mean 0.1 --std 0.01",
        new DataOptions().set("flip", true).set("crop", true).set("mean", 0.1).set("deviation", 0.01), photos);
    assertEquals(Stripes.COUNT, evaluated("photos").examples);
    assertEquals(
        "upright", predicted("photos/upright/30.png", Example.photo(Stripes.pixelsOf(20))).classes.get(0).name);
  }

  /** Two channels of a square wave, in steps that 16 bits hold. */
  private static float[] tone(int row) {
    final float[] samples = new float[2 * 800];
    for (int at = 0; at < samples.length; ++at) {
      samples[at] = (at / 2 / (row < 8 ? 1 + row % 2 : row) % 2 - 0.5F) / (1 + at % 2);
    }
    return samples;
  }

  @Test
  public void sounds() throws Exception {
    final IntFunction<String> label = row -> row < 8 ? "high" : "low";
    for (int row = 0; row < 16; ++row) {
      final ByteBuffer bytes = ByteBuffer.allocate(4 * 800).order(ByteOrder.LITTLE_ENDIAN);
      for (float sample : tone(row)) {
        bytes.putShort((short) (32768 * sample));
      }
      AudioSystem.write(
          new AudioInputStream(new ByteArrayInputStream(bytes.array()), new AudioFormat(8000, 16, 2, true, false), 800),
          AudioFileFormat.Type.WAVE, fileAt("sounds/" + label.apply(row) + "/" + (10 + row) + ".wav"));
    }
    assertTunesAsTheCommand(TINY + "/others/sounds.onnx", "sounds", " --sample-rate 4000",
        new DataOptions().set("sample_rate", 4000),
        made(16, row -> Example.sound(tone(row), 8000, 2).label(label.apply(row))));
    assertEquals(16, evaluated("sounds").examples);
    assertEquals("low", predicted("sounds/low/22.wav", Example.sound(tone(12), 8000, 2)).classes.get(0).name);
  }

  @Test
  public void texts() throws Exception {
    final IntFunction<String> text = row -> List.of("so good 😀 ", "very bad ", "no idea ").get(row % 3) + row;
    final IntFunction<String> label = row -> List.of("👍", "poor", "unsure").get(row % 3);
    write("rows.csv",
        "text,label\n"
            + IntStream.range(0, 24)
                  .mapToObj(row -> text.apply(row) + "," + label.apply(row) + "\n")
                  .collect(Collectors.joining()));
    write("one.jsonl", "{\"text\": \"so good 😀\"}\n");
    Commands.run(
        folder.getRoot().toPath(), List.of("cp", TINY + "/tokenizer.json", TINY + "/tokenizer_config.json", "."));
    assertTunesAsTheCommand(TINY + "/others/texts.onnx", "rows.csv", "", new DataOptions(),
        made(24, row -> Example.text(text.apply(row)).label(label.apply(row))));
    assertEquals(3, evaluated("rows.csv").classes.size());
    assertEquals("👍", predicted("one.jsonl", Example.text("so good 😀")).classes.get(0).name);
  }

  @Test
  public void boxes() throws Exception {
    for (int row = 0; row < 8; ++row) {
      Stripes.writePng(4 * row, fileAt("images/train/" + row + ".png"));
      write("labels/train/" + row + ".txt", row / 4 + " 0.5 0.5 0.5 0.75\n");
    }
    write("data.yaml", "train: images/train\nnames: [cat, dog]\n");
    assertTunesAsTheCommand(TINY + "/others/boxes.onnx", "data.yaml", "", new DataOptions(),
        made(8, row -> Example.photo(Stripes.pixelsOf(4 * row)).box(row < 4 ? "cat" : "dog", 15, 5.625, 45, 39.375)));
    write("data.yaml", "train: images/train\nval: images/train\nnames: [cat, dog]\n");
    final ToDoubleFunction<Evaluation> mean =
        all -> all.classes.stream().mapToDouble(one -> one.ap50).average().orElseThrow();
    final Evaluation found = evaluated("data.yaml");
    assertTrue(found.map50 > 0);
    assertEquals(found.map50, mean.applyAsDouble(found), 1e-12);
    final Prediction seen = predicted("images/train/1.png", Example.photo(Stripes.pixelsOf(4)));
    assertFalse(seen.boxes.isEmpty());
    regio("predict java.onnx images/train/1.png --draw drawn");
    seen.drawBoxes(pathOf("images/train/1.png"), pathOf("java.png"));
    assertSameFile("drawn/1.png", "java.png");
  }

  @Test
  public void pixelsStartAtTheirBuffersPositionAndOutliveIt() {
    try (Predictor predictor = new Predictor(model)) {
      final ByteBuffer rgba = Stripes.rgbaOf(20);
      final double expected = predictor.predict(Example.photo(Stripes.pixelsOf(20)), 1).classes.get(0).probability;
      for (boolean direct : new boolean[] {false, true}) {
        final int size = 3 + rgba.capacity();
        ByteBuffer shifted = direct ? ByteBuffer.allocateDirect(size) : ByteBuffer.allocate(size);
        shifted.position(3).put(rgba.duplicate()).position(3);
        final Example photo = Example.photo(new Pixels(shifted, Stripes.HEIGHT, Stripes.WIDTH));
        assertEquals(3, shifted.position());
        shifted = null;
        System.gc();
        assertEquals(expected, predictor.predict(photo, 1).classes.get(0).probability, 0);
      }
    }
  }

  @Test
  public void aTableOfNumbersGivesValues() throws Exception {
    write("table.csv",
        "id,a,b,c,d,e,f,x,y,z\n"
            + IntStream.range(0, 16)
                  .mapToObj(row -> row + ("," + row / 16.0).repeat(9) + "\n")
                  .collect(Collectors.joining()));
    final DataOptions how = new DataOptions().set("label", "x,y,z").set("ignored", "id");
    try (Model base = Model.load(TINY + "/others/values.onnx");
         Examples rows = Examples.open(pathOf("table.csv"), base, how);
         Examples held = Examples.open(pathOf("table.csv"), base, how.validating(rows));
         Trainer trainer = new Trainer(base, options, rows)) {
      assertEquals(List.of(), base.inspect(options, rows, held).trainBlockers);
      trainer.fit(rows, held);
      try (Model tuned = trainer.model(); Predictor predictor = new Predictor(tuned)) {
        double squares = 0;
        for (Prediction one : predictor.predict(held, 0)) {
          for (float value : one.values.toFloats()) {
            squares += Math.pow(value - one.row / 16.0, 2);
          }
        }
        assertEquals(trainer.result().after.rmse, Math.sqrt(squares / 48), 1e-5);
      }
    }
  }

  @Test
  public void busyExamplesRefuseOtherCallsAndCloseAfterwards() {
    final Examples data = Examples.of(photos, model);
    final Listener meddler = new Listener() {
      @Override
      public void onStep(StepReport report) {
        if (report.step == 1) {
          assertRefused(IllegalStateException.class, "Examples is in a call", () -> model.evaluate(data));
          CompletableFuture
              .runAsync(() -> {
                assertRefused(IllegalStateException.class, "is in a call", () -> model.inspect(options, stripes, data));
                assertRefused(IllegalStateException.class, "is in a call",
                    () -> Examples.of(photos, model, new DataOptions().validating(data)));
                data.close();
              })
              .join();
        }
      }
    };
    try (Trainer trainer = new Trainer(model, options, data, meddler)) {
      trainer.fit(data, data);
      assertEquals(FitResult.End.FINISHED, trainer.result().end);
      assertRefused(IllegalStateException.class, "the Examples is closed", () -> trainer.evaluate(data));
    }
  }

  @Test
  public void whatCallbacksThrowReachesTheCaller() throws Exception {
    final Error planted = new Error();
    writePhotos();
    final Listener failing = new Listener() {
      @Override
      public void onProgress(long done, long total) {
        throw planted;
      }
    };
    assertSame(planted,
        assertThrows(Error.class, () -> Examples.open(pathOf("photos"), model, new DataOptions().listener(failing))));
    assertSame(planted, assertThrows(Error.class, () -> Examples.of(made(3, row -> { throw planted; }), model)));
    try (Examples data = Examples.of(photos, model); Predictor predictor = new Predictor(model)) {
      closeHandles();
      final List<Long> rows = new ArrayList<>();
      assertSame(planted, assertThrows(Error.class, () -> predictor.predictEach(data, 1, one -> {
        rows.add(one.row);
        throw planted;
      })));
      assertEquals(List.of(0L), rows);
      assertEquals(10, predictor.predict(Example.photo(Stripes.pixelsOf(0)), 0).classes.size());
    }
  }

  @Test
  public void mistakesAreRefused() {
    final Class<RegioException> refusal = RegioException.class;
    final Listener cancels = new Listener() {
      @Override
      public boolean cancelled() {
        return true;
      }
    };
    assertCancelled(() -> Examples.of(photos, model, new DataOptions().listener(cancels)));
    assertRefused(refusal, "flop", () -> Examples.of(photos, model, new DataOptions().set("flop", true)));
    assertRefused(refusal, "🦓", () -> Examples.open(pathOf("🦓"), model));
    final Example cut = Example.photo(new Pixels(ByteBuffer.allocate(5), 1, 2).channels(3)).label("a");
    assertRefused(refusal, "buffer has 5", () -> Examples.of(List.of(cut), model));
    assertThrows(refusal, () -> Examples.of(List.of(), model));
    assertRefused(NullPointerException.class, "an example", () -> Examples.of(made(1, row -> null), model));
    assertRefused(NullPointerException.class, "a field", () -> Examples.of(List.of(Example.text(null)), model));
  }
}
