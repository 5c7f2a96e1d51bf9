package regio;

/** How tokens are drawn. What is left unset follows the model's own settings, or else the likeliest token is taken. */
public final class GenerateOptions {
  private Long maxTokens;
  private Double temperature;
  private Double topP;
  private Long topK;
  private Double repetitionPenalty;
  private long seed;
  private long[] endTokens = {};
  private long contextLength;
  private long ignoreUnsupported;

  /** 256 by default. */
  public GenerateOptions maxTokens(long count) {
    maxTokens = count;
    return this;
  }

  /** Divides the logits. 0 takes the likeliest token. */
  public GenerateOptions temperature(double value) {
    temperature = value;
    return this;
  }

  /** Draws among the fewest likeliest tokens that together have this probability. */
  public GenerateOptions topP(double probability) {
    topP = probability;
    return this;
  }

  /** Draws among this many of the likeliest tokens. 0 keeps all. */
  public GenerateOptions topK(long count) {
    topK = count;
    return this;
  }

  /** Above 1, makes the tokens so far less likely. */
  public GenerateOptions repetitionPenalty(double value) {
    repetitionPenalty = value;
    return this;
  }

  /** Equal seeds give equal answers. */
  public GenerateOptions seed(long value) {
    seed = value;
    return this;
  }

  /** By default the tokenizer's. */
  public GenerateOptions endTokens(long... tokens) {
    endTokens = tokens.clone();
    return this;
  }

  /** The most tokens that the model can be given, with the prompt. By default the tokenizer's. */
  public GenerateOptions contextLength(long count) {
    contextLength = count;
    return this;
  }

  /** Generates without those of the model's settings that regio lacks, such as beam search. */
  public GenerateOptions ignoreUnsupported(boolean on) {
    ignoreUnsupported = on ? 1 : 0;
    return this;
  }
}
