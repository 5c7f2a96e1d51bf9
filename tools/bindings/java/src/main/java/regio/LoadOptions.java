package regio;

import java.util.LinkedHashMap;
import java.util.Map;

/** How a model is loaded. */
public final class LoadOptions {
  private long memoryBudgetBytes;
  private String dataDirectory;
  private String scratchDirectory;
  private final Map<String, Long> limits = new LinkedHashMap<>();

  /**
   * Bounds the resident memory of the process while the model is loaded, and later its adapters, its tokenizer and its
   * {@link Examples}. What computes has a budget of its own.
   */
  public LoadOptions memoryBudget(long bytes) {
    memoryBudgetBytes = bytes;
    return this;
  }

  /** Holds the external data of a model that comes from a buffer or a descriptor. */
  public LoadOptions dataDirectory(String path) {
    dataDirectory = path;
    return this;
  }

  /** Keeps weights that the file does not align, which are otherwise copied to memory. */
  public LoadOptions scratchDirectory(String path) {
    scratchDirectory = path;
    return this;
  }

  /** By its name in {@code regio_load_options}, such as "max_nodes". */
  public LoadOptions limit(String name, long value) {
    limits.put(name, value);
    return this;
  }

  String[] limitNames() { return limits.keySet().toArray(new String[0]); }

  long[] limitValues() { return limits.values().stream().mapToLong(value -> value).toArray(); }
}
