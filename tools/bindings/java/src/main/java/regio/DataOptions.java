package regio;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * How {@link Examples} are opened: {@code set("label", "price").set("flip", true)}. The names are those of C and
 * Python. A wrong name or value is refused where the options are used.
 */
public final class DataOptions {
  /** What examples are opened for, in the order of the C API's. */
  public enum Use {
    TRAINING,
    /** Without augmentation, and from the data's own split for validation if it has one. */
    EVALUATION,
    /** Labels are not read. */
    PREDICTION
  }

  private final List<String> namesAndValues = new ArrayList<>();
  private long use;
  private Dataset like;
  private TrainOptions.Option[] training;
  private Listener listener = Native.DEAF;

  /** Each "ignored" adds a column. */
  public DataOptions set(String name, String value) {
    Collections.addAll(namesAndValues, name, value);
    return this;
  }

  public DataOptions set(String name, boolean value) { return set(name, String.valueOf(value)); }

  public DataOptions set(String name, long... values) {
    return set(name, Arrays.stream(values).mapToObj(String::valueOf).collect(Collectors.joining(",")));
  }

  public DataOptions set(String name, double... values) {
    return set(name, Arrays.stream(values).mapToObj(String::valueOf).collect(Collectors.joining(",")));
  }

  /** TRAINING by default. */
  public DataOptions use(Use given) {
    use = given.ordinal();
    return this;
  }

  /** For the validation of a fit on {@code data}: prepared as that is, and for {@link Use#EVALUATION}. */
  public DataOptions validating(Dataset data) {
    like = Objects.requireNonNull(data, "data");
    return use(Use.EVALUATION);
  }

  /** The run that the data is for. Its threads, budget and scratch directory apply, and its loss may need no labels. */
  public DataOptions training(TrainOptions options) {
    training = options.toArray();
    return this;
  }

  /** Hears of notes and progress while the data is opened, and may cancel that. */
  public DataOptions listener(Listener given) {
    listener = Objects.requireNonNull(given, "listener");
    return this;
  }

  Listener listener() { return listener; }

  Dataset like() { return like; }

  String[] namesAndValues() { return namesAndValues.toArray(new String[0]); }
}
