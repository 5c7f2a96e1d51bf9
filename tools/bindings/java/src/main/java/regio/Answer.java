package regio;

/** What a {@link Generator} wrote. */
public final class Answer {
  /** In the order of the C API's. */
  public enum Ending { END_TOKEN, MAX_TOKENS, CONTEXT_FULL, CANCELLED }

  /** Without the end token, and with U+FFFD for U+0000. Empty without a tokenizer. */
  public final String text;
  public final Ending ending;
  private final long[] tokens;

  Answer(String text, long ending, long[] tokens) {
    this.text = text;
    this.ending = Ending.values()[(int) ending];
    this.tokens = tokens;
  }

  /** With the end token, if there was one. */
  public long[] tokens() { return tokens.clone(); }
}
