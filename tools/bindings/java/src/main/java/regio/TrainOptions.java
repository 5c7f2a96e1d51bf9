package regio;

import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The options of training, under their names in C and Python: {@code set("epochs", 3).set("optimizer", "sgd")}. A wrong
 * name or value is refused where the options are used.
 */
public final class TrainOptions {
  /** A value, in each form that it can take. */
  static final class Option {
    private final String name;
    private final long[] integers;
    private final double[] numbers;
    private final String[] texts;

    Option(String name, long[] integers, double[] numbers, String[] texts) {
      this.name = name;
      this.integers = integers;
      this.numbers = numbers;
      this.texts = texts;
    }
  }

  private final Map<String, Option> options = new LinkedHashMap<>();

  public TrainOptions set(String name, boolean value) {
    return put(new Option(name, new long[] {value ? 1 : 0}, null, null));
  }

  public TrainOptions set(String name, long value) {
    return put(new Option(name, new long[] {value}, new double[] {value}, null));
  }

  public TrainOptions set(String name, double... values) { return put(new Option(name, null, values.clone(), null)); }

  public TrainOptions set(String name, String... values) { return put(new Option(name, null, null, values.clone())); }

  Option[] toArray() { return options.values().toArray(new Option[0]); }

  private TrainOptions put(Option option) {
    options.put(option.name, option);
    return this;
  }
}
