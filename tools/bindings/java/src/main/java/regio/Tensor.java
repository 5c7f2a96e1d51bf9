package regio;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.util.Arrays;

/** A dense row-major array in a direct buffer, which the engine uses in place. The garbage collector frees it. */
public final class Tensor {
  private final Type type;
  private final int typeNumber;
  private final long[] shape;
  private final ByteBuffer buffer;

  private Tensor(ByteBuffer buffer, Type type, long[] shape) {
    this.type = type;
    this.typeNumber = type.number;
    this.shape = shape.clone();
    this.buffer = buffer.slice();
    if (!buffer.isDirect()) {
      throw new IllegalArgumentException("the buffer is not direct; make it with ByteBuffer.allocateDirect");
    }
    if (type.bytes > 1 && buffer.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("the buffer is " + buffer.order() + "; fill it in ByteOrder.nativeOrder()");
    }
    final int needed = bytesOf(type, this.shape);
    if (this.buffer.capacity() != needed) {
      throw new IllegalArgumentException(
          this + " takes " + needed + " bytes, but " + this.buffer.capacity() + " remain in the buffer");
    }
  }

  /** Shares the bytes from the buffer's position to its limit, which must be exactly as many as it takes. */
  public static Tensor wrap(ByteBuffer buffer, Type type, long... shape) { return new Tensor(buffer, type, shape); }

  public static Tensor zeros(Type type, long... shape) {
    return wrap(ByteBuffer.allocateDirect(bytesOf(type, shape)).order(ByteOrder.nativeOrder()), type, shape);
  }

  /** A copy of the values. */
  public static Tensor of(float[] values, long... shape) {
    final Tensor tensor = wrap(zeros(Type.FLOAT32, values.length).buffer(), Type.FLOAT32, shape);
    tensor.buffer().asFloatBuffer().put(values);
    return tensor;
  }

  /** A copy of the values. */
  public static Tensor of(long[] values, long... shape) {
    final Tensor tensor = wrap(zeros(Type.INT64, values.length).buffer(), Type.INT64, shape);
    tensor.buffer().asLongBuffer().put(values);
    return tensor;
  }

  public Type type() { return type; }

  public long[] shape() { return shape.clone(); }

  /** A new view of the elements, in native order. */
  public ByteBuffer buffer() { return buffer.duplicate().order(ByteOrder.nativeOrder()); }

  /** A copy of the elements, which must be FLOAT32. */
  public float[] toFloats() {
    final FloatBuffer view = bufferOf(Type.FLOAT32).asFloatBuffer();
    final float[] values = new float[view.remaining()];
    view.get(values);
    return values;
  }

  /** A copy of the elements, which must be INT64. */
  public long[] toLongs() {
    final LongBuffer view = bufferOf(Type.INT64).asLongBuffer();
    final long[] values = new long[view.remaining()];
    view.get(values);
    return values;
  }

  @Override
  public String toString() {
    return type + " " + Arrays.toString(shape);
  }

  /** The engine would write even to pages that are mapped for reading. */
  Tensor writable() {
    if (buffer.isReadOnly()) {
      throw new IllegalArgumentException("the buffer of a result is read-only");
    }
    return this;
  }

  private ByteBuffer bufferOf(Type wanted) {
    if (type != wanted) {
      throw new IllegalStateException("the tensor is " + this + ", not " + wanted);
    }
    return buffer();
  }

  private static int bytesOf(Type type, long[] shape) {
    long bytes = type.bytes;
    for (long extent : shape) {
      if (extent < 0 || extent > Integer.MAX_VALUE || bytes * extent > Integer.MAX_VALUE) {
        throw new IllegalArgumentException("no buffer can hold " + type + " " + Arrays.toString(shape));
      }
      bytes *= extent;
    }
    return (int) bytes;
  }
}
