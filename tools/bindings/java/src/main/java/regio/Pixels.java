package regio;

import java.nio.ByteBuffer;

/** A photo in memory, as rows of bytes from the top. Transparent pixels lie on white. */
public final class Pixels {
  private final ByteBuffer buffer;
  private final long height;
  private final long width;
  private long channels;
  private long rowBytes;
  private long premultiplied;
  private long orientation;

  /** Upright, dense rows of red, green, blue and alpha. What remains in a direct buffer is shared, or else copied. */
  public Pixels(ByteBuffer bytes, int height, int width) {
    buffer = Native.direct(bytes);
    this.height = height;
    this.width = width;
  }

  /** 1 for grey, 3 for RGB, or 4. */
  public Pixels channels(int count) {
    channels = count;
    return this;
  }

  /** From the start of one row to the next. */
  public Pixels rowBytes(int bytes) {
    rowBytes = bytes;
    return this;
  }

  /** Whether the colours are multiplied by alpha, as in Android's bitmaps. */
  public Pixels premultiplied(boolean on) {
    premultiplied = on ? 1 : 0;
    return this;
  }

  /** EXIF's code, by which the photo is turned upright; or 0. */
  public Pixels orientation(int code) {
    orientation = code;
    return this;
  }
}
