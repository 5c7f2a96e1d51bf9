package regio;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** The functions of jni/, and the conversions that are shorter in Java. */
final class Native {
  static final Listener DEAF = new Listener() {};

  static { System.loadLibrary("regio_jni"); }

  private Native() {}

  /** JNI's own strings are not UTF-8: they spell a character outside the BMP as two. */
  static byte[] encode(String text) {
    if (text.indexOf('\0') >= 0 || !StandardCharsets.UTF_8.newEncoder().canEncode(text)) {
      throw new IllegalArgumentException("a text holds U+0000 or half of a surrogate pair: " + text);
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] bytes) { return new String(bytes, StandardCharsets.UTF_8); }

  /** Each text is followed by a zero byte. */
  static String[] decodeAll(byte[] bytes) {
    final String[] texts = decode(bytes).split("\0", -1);
    return Arrays.copyOf(texts, texts.length - 1);
  }

  static Tensor zerosLike(TensorSpec spec) { return Tensor.zeros(spec.type, spec.shape()); }

  /** The bytes that remain, as a whole direct buffer. */
  static ByteBuffer direct(ByteBuffer bytes) {
    return bytes.isDirect() ? bytes.slice() : ByteBuffer.allocateDirect(bytes.remaining()).put(bytes.duplicate());
  }

  static <T> List<T> list(T[] items) { return Collections.unmodifiableList(Arrays.asList(items)); }

  static Map<String, String> map(String[] keysAndValues) {
    final Map<String, String> map = new LinkedHashMap<>();
    for (int k = 0; k < keysAndValues.length; k += 2) {
      map.put(keysAndValues[k], keysAndValues[k + 1]);
    }
    return Collections.unmodifiableMap(map);
  }

  static String[] classNamesOf(Dataset data) { return data.classNames().toArray(new String[0]); }

  static String[] keysAndValuesOf(Dataset data) { return keysAndValues(data.metadata()); }

  static String[] keysAndValues(Map<String, String> map) {
    return map.entrySet()
        .stream()
        .flatMap(entry -> Stream.of(entry.getKey(), entry.getValue()))
        .toArray(String[] ::new);
  }

  static native long loadModel(String path, LoadOptions options);
  static native long loadModelBuffer(ByteBuffer bytes, LoadOptions options);
  static native long loadModelDescriptor(int descriptor, long offset, long size, LoadOptions options);
  static native long withAdapter(long model, String path);
  static native long withAdapterBuffer(long model, ByteBuffer bytes);
  static native long withForeignAdapter(long model, String path);
  static native long withFunctions(long model, String path);
  static native long requantised(long model);
  static native void checkDestination(long model, String path);
  static native void freeModel(long model);
  static native void saveModel(long model, String path);
  static native byte[] modelBytes(long model);
  static native TensorSpec[] inputs(long model);
  static native TensorSpec[] outputs(long model);
  static native String[] metadata(long model);
  static native String[] classNames(long model);
  static native long[] describeScores(long model);
  static native boolean findsBoxes(long model);
  static native Inspection inspect(long model, TrainOptions.Option[] options, Dataset data, Dataset validation);
  static native Evaluation evaluateModel(long model, Listener listener, TrainOptions.Option[] options, Dataset data);

  static native long createRunner(long model, RunOptions options);
  static native void freeRunner(long runner);
  static native TensorSpec[] describeOutputs(long runner, Listener listener, Batch inputs);
  static native void run(long runner, Listener listener, Batch inputs, Batch outputs);
  static native long createPredictor(long model, RunOptions options);
  static native void freePredictor(long predictor);
  static native Prediction[] predict(long predictor, Listener listener, Batch inputs, int top);
  static native Prediction predictImage(long predictor, Listener listener, long image, int top);
  static native void predictEach(
      long predictor, Listener listener, Dataset data, int top, Consumer<Prediction> receiver);
  static native long createGenerator(long model, RunOptions options);
  static native void freeGenerator(long generator);
  static native Answer generate(
      long generator, Listener listener, long[] prompt, GenerateOptions options, Generator.Receiver receiver);

  static native long createTrainer(long model, Listener listener, TrainOptions.Option[] options, Dataset data);
  static native void freeTrainer(long trainer);
  static native void fit(long trainer, Listener listener, Dataset data, Dataset validation);
  static native FitResult fitResult(long trainer);
  static native String[] notes(long trainer);
  static native StepReport step(long trainer, Listener listener, Batch batch);
  static native StepReport stepWithGradients(long trainer, Listener listener, Batch inputs, Batch gradients);
  static native void runTrainer(long trainer, Listener listener, Batch inputs, Batch outputs);
  static native Evaluation evaluate(long trainer, Listener listener, Dataset data);
  static native TensorSpec[] describeWeights(long trainer);
  static native float[] flatWeights(long trainer);
  static native void setFlatWeights(long trainer, float[] weights);
  static native float[] flatDelta(long trainer, float[] start, double clipNorm, double noiseMultiplier);
  static native long tunedModel(long trainer);
  static native void saveTunedModel(long trainer, String path);
  static native void saveAdapter(long trainer, String path);
  static native byte[] adapterBytes(long trainer);
  static native void savePeftAdapter(long trainer, String folder);
  static native void saveCheckpoint(long trainer, String directory);
  static native boolean loadCheckpoint(long trainer, String directory);

  static native long createRecipe(long model, ImageOptions options);
  static native void freeRecipe(long recipe);
  static native TensorSpec recipeInput(long recipe);
  static native String[] recipeMetadata(long recipe);
  static native long createImage(long recipe, Pixels pixels);
  static native void freeImage(long image);
  static native void fill(long image, Tensor input, long seed);

  /** Throws in a build without jni/text/, which has all the functions below. */
  static native void requireText();

  static native long openExamples(String path, long model, Listener listener, DataOptions options);
  static native long collectExamples(Iterator<Example> examples, long model, Listener listener, DataOptions options);
  static native void freeExamples(long data);
  static native long examplesSize(long data);
  static native String[] examplesClassNames(long data);
  static native String[] examplesMetadata(long data);
  static native String describeExample(long data, long row);
  static native void drawBoxes(
      String photo, String path, long[] indices, String[] names, double[] probabilities, double[] edges);

  static native long loadTokenizer(String path);
  static native long tokenizerOf(long model, String path);
  static native void freeTokenizer(long tokenizer);
  static native long[] encodeText(long tokenizer, String text);
  static native long[] encodePrompt(long tokenizer, Chat chat);
  static native String decodeTokens(long tokenizer, long[] tokens);
  static native Answer answerTokens(long generator, Listener listener, long tokenizer, long[] prompt,
      GenerateOptions options, Generator.Receiver receiver);
  static native Answer answerText(long generator, Listener listener, long tokenizer, String prompt,
      GenerateOptions options, Generator.Receiver receiver);
  static native Answer answerChat(long generator, Listener listener, long tokenizer, Chat chat, GenerateOptions options,
      Generator.Receiver receiver);
}
