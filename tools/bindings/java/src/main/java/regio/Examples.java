package regio;

import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.LongSupplier;
import java.util.function.Supplier;

/**
 * Examples of any kind that the engine has prepared for a model, and keeps on disk. They serve wherever a
 * {@link Dataset} does, one call at a time. They need a build with data and text.
 */
public final class Examples extends Handle implements Dataset {
  private final long size;
  private final List<String> classNames;
  private final Map<String, String> metadata;

  private Examples(long pointer) {
    super(pointer, Native::freeExamples, Sharing.ONE_CALL_AT_A_TIME);
    size = get(Native::examplesSize);
    classNames = Native.list(get(Native::examplesClassNames));
    metadata = Native.map(get(Native::examplesMetadata));
  }

  public static Examples open(String path, Model model) { return open(path, model, new DataOptions()); }

  /** A file or a folder, as the command takes it. */
  public static Examples open(String path, Model model, DataOptions options) {
    return model.get(loaded -> opened(options, () -> Native.openExamples(path, loaded, options.listener(), options)));
  }

  public static Examples of(Iterable<Example> examples, Model model) { return of(examples, model, new DataOptions()); }

  /**
   * The same examples as files of this content give. Each is read once, before the next is asked for, so an iterator
   * may make them as it goes and use its buffers again.
   */
  public static Examples of(Iterable<Example> examples, Model model, DataOptions options) {
    return model.get(loaded -> of(examples.iterator(), loaded, options));
  }

  static Examples of(Iterator<Example> examples, long model, DataOptions options) {
    return opened(options, () -> Native.collectExamples(examples, model, options.listener(), options));
  }

  private static Examples opened(DataOptions options, LongSupplier open) {
    Native.requireText();
    return using(options.like(), () -> new Examples(open.getAsLong()));
  }

  /** Native code may be given a dataset only in here, where no other call can use or free it. */
  static <T> T using(Dataset data, Supplier<T> body) {
    return data instanceof Examples ? ((Examples) data).get(pointer -> body.get()) : body.get();
  }

  static <T> T using(Dataset data, Dataset validation, Supplier<T> body) {
    return using(data, () -> using(validation == data ? null : validation, body));
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public List<String> classNames() {
    return classNames;
  }

  @Override
  public Map<String, String> metadata() {
    return metadata;
  }

  /** Names a row, such as by its file. */
  public String describe(long row) { return get(data -> Native.describeExample(data, row)); }

  /** Always throws, since only the engine reads these. */
  @Override
  public Batch read(long row, long seed) {
    throw new UnsupportedOperationException("only the engine reads Examples; pass them on as they are");
  }
}
