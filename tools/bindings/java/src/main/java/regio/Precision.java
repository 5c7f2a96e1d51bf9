package regio;

/** How products are taken. Weights, sums and results are float32 under both. */
public enum Precision {
  /** As the file says. */
  FLOAT32,
  /** Large products round their factors to 16 bits, where the processor multiplies those faster. */
  MIXED
}
