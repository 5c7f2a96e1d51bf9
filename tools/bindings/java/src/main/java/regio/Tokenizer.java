package regio;

/**
 * A tokenizer.json, with the chat template and the settings beside it. Any number of threads may use it at once. It
 * needs a build with data and text.
 */
public final class Tokenizer extends Handle {
  private Tokenizer(long pointer) { super(pointer, Native::freeTokenizer, Sharing.ANY_THREADS); }

  /** From a folder that holds tokenizer.json. */
  public static Tokenizer load(String path) {
    Native.requireText();
    return new Tokenizer(Native.loadTokenizer(path));
  }

  /** The one beside the model's file or one folder up, within the budget that the model was loaded with. */
  public static Tokenizer of(Model model) { return of(model, null); }

  /** Likewise, from {@code path} unless that is null. */
  public static Tokenizer of(Model model, String path) {
    Native.requireText();
    return model.get(loaded -> new Tokenizer(Native.tokenizerOf(loaded, path)));
  }

  /** Special tokens in the text act as such. */
  public long[] encode(String text) { return get(tokenizer -> Native.encodeText(tokenizer, text)); }

  /** The chat as the template lays it out, and the opening of the answer. */
  public long[] encodePrompt(Chat chat) { return get(tokenizer -> Native.encodePrompt(tokenizer, chat)); }

  /** Without special tokens. */
  public String decode(long... tokens) { return get(tokenizer -> Native.decodeTokens(tokenizer, tokens)); }
}
