package regio;

/** What the engine refuses. The message names the cause and, where there is one, the way out. */
public final class RegioException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** In the order of the C API's statuses. */
  public enum Kind { INVALID, UNSUPPORTED, IO, LIMIT, CANCELLED, INTERNAL }

  private final Kind kind;

  RegioException(int status, String message) {
    super(message);
    kind = Kind.values()[status - 1];
  }

  public Kind kind() { return kind; }
}
