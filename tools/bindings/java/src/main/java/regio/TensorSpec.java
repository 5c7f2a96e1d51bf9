package regio;

import java.util.Arrays;

/** An input, an output or a weight, as the model declares it. */
public final class TensorSpec {
  public final String name;
  /** Null if the file states none that a tensor can hold. */
  public final Type type;
  private final long[] shape;

  TensorSpec(String name, int type, long[] shape) {
    this.name = name;
    this.type = Type.of(type);
    this.shape = shape;
  }

  /** Null if the rank is unknown. An open extent is -1. */
  public long[] shape() { return shape == null ? null : shape.clone(); }

  @Override
  public String toString() {
    return name + ": " + type + " " + Arrays.toString(shape);
  }
}
