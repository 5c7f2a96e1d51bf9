package regio;

import java.util.Collections;
import java.util.List;
import java.util.Map;

/**
 * Tensors of your own that are read when they are needed, or else {@link Examples}. What a method throws reaches the
 * caller of the engine.
 */
public interface Dataset {
  long size();

  /**
   * A batch of the one example {@code row}. It is copied, so its tensors may serve again. All must have the same types
   * and shapes. {@code seed} is 0 or, in training and if {@link #augments}, the number from which alone a flip
   * or a crop must follow.
   */
  Batch read(long row, long seed);

  default boolean augments() { return false; }

  /** What label 0, 1, ... is called. */
  default List<String> classNames() { return Collections.emptyList(); }

  /** What the tuned file should record, such as {@link ImageRecipe#metadata}. */
  default Map<String, String> metadata() { return Collections.emptyMap(); }
}
