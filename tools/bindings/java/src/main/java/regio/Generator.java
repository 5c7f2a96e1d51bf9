package regio;

/**
 * Answers with a language model, one call at a time. It keeps its cache, so the next turn of a chat costs only its new
 * tokens. When the listener of its {@link RunOptions} cancels, a call returns the answer so far.
 */
public final class Generator extends Handle {
  /** Hears of each token as it is chosen. What it throws ends the call, and reaches its caller. */
  public interface Receiver {
    /** {@code text} holds the whole characters that the token completes, which may be none. */
    void onToken(long token, String text);
  }

  private final Listener listener;
  private final long tokenizer;

  public Generator(Model model, Tokenizer tokenizer) { this(model, tokenizer, new RunOptions()); }

  /** With a null {@code tokenizer} it only continues tokens, which any build can. */
  public Generator(Model model, Tokenizer tokenizer, RunOptions options) {
    super(model.get(loaded -> Native.createGenerator(loaded, options)), Native::freeGenerator,
        Sharing.ONE_CALL_AT_A_TIME);
    listener = options.listener();
    this.tokenizer = tokenizer == null ? 0 : keep(tokenizer);
  }

  public Answer answer(String prompt) { return answer(prompt, new GenerateOptions(), null); }

  /** The prompt is a user's turn if there is a chat template, and no encoder. The receiver may be null. */
  public Answer answer(String prompt, GenerateOptions options, Receiver receiver) {
    return get(generator -> Native.answerText(generator, listener, requireTokenizer(), prompt, options, receiver));
  }

  public Answer answer(Chat chat, GenerateOptions options, Receiver receiver) {
    return get(generator -> Native.answerChat(generator, listener, requireTokenizer(), chat, options, receiver));
  }

  /** Continues the tokens as they are, such as those of {@link Tokenizer#encode}. */
  public Answer generate(long[] prompt, GenerateOptions options, Receiver receiver) {
    return get(generator
        -> tokenizer == 0 ? Native.generate(generator, listener, prompt, options, receiver)
                          : Native.answerTokens(generator, listener, tokenizer, prompt, options, receiver));
  }

  private long requireTokenizer() {
    Native.requireText();
    if (tokenizer == 0) {
      throw new IllegalStateException("the Generator has no tokenizer; make it with Tokenizer.of(model)");
    }
    return tokenizer;
  }
}
