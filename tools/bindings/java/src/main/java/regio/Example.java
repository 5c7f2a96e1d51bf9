package regio;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.DoubleStream;

/** A photo, a sound or a row of text in memory, for {@link Examples#of} or a {@link Predictor}. */
public final class Example {
  private Pixels pixels;
  private float[] samples;
  private long sampleRate;
  private long channels;
  private Chat chat;
  private String json;
  private final Map<String, String> fields = new LinkedHashMap<>();
  private final List<String> boxNames = new ArrayList<>();
  private final List<double[]> boxEdges = new ArrayList<>();

  /** A row of text that has no {@link #field} yet. */
  public Example() {}

  public static Example photo(Pixels pixels) {
    final Example example = new Example();
    example.pixels = Objects.requireNonNull(pixels, "pixels");
    return example;
  }

  /** Samples from -1 to 1, at a rate in Hz. Channels are interleaved. The array is read when the example is. */
  public static Example sound(float[] samples, int rate, int channels) {
    final Example example = new Example();
    example.samples = Objects.requireNonNull(samples, "samples");
    example.sampleRate = rate;
    example.channels = channels;
    return example;
  }

  /** What a classifier or a language model reads. */
  public static Example text(String text) { return new Example().field("text", text); }

  public static Example chat(Chat chat) {
    final Example example = new Example();
    example.chat = Objects.requireNonNull(chat, "chat");
    return example;
  }

  /** A row of text as a line of JSON Lines holds it, such as a chat with tools. */
  public static Example json(String line) {
    final Example example = new Example();
    example.json = Objects.requireNonNull(line, "line");
    return example;
  }

  /** As a column of a file: "prompt", "completion", "text_pair", or the "text" that is said in a sound. */
  public Example field(String name, String value) {
    fields.put(name, value);
    return this;
  }

  /** Its class, by name or by number. */
  public Example label(String name) { return field("label", name); }

  /** Adds an object for a detector, in the upright photo's pixels. */
  public Example box(String name, double left, double top, double right, double bottom) {
    boxNames.add(name);
    boxEdges.add(new double[] {left, top, right, bottom});
    return this;
  }

  String[] keysAndValues() { return Native.keysAndValues(fields); }

  String[] boxNames() { return boxNames.toArray(new String[0]); }

  double[] boxEdges() { return boxEdges.stream().flatMapToDouble(DoubleStream::of).toArray(); }
}
