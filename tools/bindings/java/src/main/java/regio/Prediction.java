package regio;

import java.util.Arrays;
import java.util.List;
import java.util.stream.DoubleStream;

/** What a model says of one example: classes, boxes, text, or else values. */
public final class Prediction {
  /** A class, and how likely it is. */
  public static class Guess {
    public final long index;
    /** The index, where the model names no classes. */
    public final String name;
    public final double probability;

    Guess(long index, String name, double probability) {
      this.index = index;
      this.name = name;
      this.probability = probability;
    }
  }

  /** An object, in the upright photo's own pixels or, for tensors, in the input's. */
  public static final class Box extends Guess {
    public final double left;
    public final double top;
    public final double right;
    public final double bottom;

    Box(long index, String name, double probability, double[] edges) {
      super(index, name, probability);
      left = edges[0];
      top = edges[1];
      right = edges[2];
      bottom = edges[3];
    }
  }

  public final long row;
  /** As {@link Examples#describe}; null for what is not {@link Examples}. */
  public final String example;
  /** The likeliest first. Empty where the model gives something else. */
  public final List<Guess> classes;
  /** The likeliest first. Null unless the model is a detector, which may also find none. */
  public final List<Box> boxes;
  /** Null unless the model writes. */
  public final String text;
  /** Without the batch axis: FLOAT32, or INT64 class numbers for CTC. Null where the model gives something else. */
  public final Tensor values;

  /** The arrays are those of the boxes if there are {@code edges}, and else of the classes. */
  Prediction(long row, String example, long[] indices, String[] names, double[] probabilities, double[] edges,
      String text, Tensor values) {
    final Guess[] guesses = new Guess[edges == null ? indices.length : 0];
    Arrays.setAll(guesses, k -> new Guess(indices[k], names[k], probabilities[k]));
    final Box[] found = new Box[indices.length - guesses.length];
    Arrays.setAll(
        found, k -> new Box(indices[k], names[k], probabilities[k], Arrays.copyOfRange(edges, 4 * k, 4 * k + 4)));
    this.row = row;
    this.example = example;
    classes = Native.list(guesses);
    boxes = edges == null ? null : Native.list(found);
    this.text = text;
    this.values = values;
  }

  /** Writes the file {@code photo} to {@code path} with the boxes: as a PNG if the name ends so, and else as a JPEG. */
  public void drawBoxes(String photo, String path) {
    Native.requireText();
    if (boxes == null) {
      throw new IllegalStateException("the model is no detector, so there are no boxes to draw");
    }
    Native.drawBoxes(photo, path, boxes.stream().mapToLong(box -> box.index).toArray(),
        boxes.stream().map(box -> box.name).toArray(String[] ::new),
        boxes.stream().mapToDouble(box -> box.probability).toArray(),
        boxes.stream().flatMapToDouble(box -> DoubleStream.of(box.left, box.top, box.right, box.bottom)).toArray());
  }
}
