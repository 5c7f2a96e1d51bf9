package app;

import java.awt.image.BufferedImage;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import javax.imageio.ImageIO;
import regio.Batch;
import regio.Dataset;
import regio.Image;
import regio.ImageRecipe;
import regio.Pixels;
import regio.Tensor;

/** Photos of lying and of upright stripes, in that order, which are drawn when they are read. */
class Stripes implements Dataset {
  static final int COUNT = 32;
  static final int HEIGHT = 45;
  static final int WIDTH = 60;

  private final ImageRecipe recipe;
  private final List<String> names;
  private final Tensor input;

  Stripes(ImageRecipe recipe, String... names) {
    this.recipe = recipe;
    this.names = Arrays.asList(names);
    input = Tensor.zeros(recipe.input().type, recipe.input().shape());
  }

  static int labelOf(long row) { return row < COUNT / 2 ? 0 : 1; }

  static int argbOf(long row, int y, int x) {
    final boolean lit = ((labelOf(row) == 0 ? y : x) + row) % (7 + row % 4) < 3;
    return (255 - x) << 24 | (lit ? 0xF0E0A0 : 0x102030 + y);
  }

  static Pixels pixelsOf(long row) { return new Pixels(rgbaOf(row), HEIGHT, WIDTH); }

  static ByteBuffer rgbaOf(long row) {
    final ByteBuffer rgba = ByteBuffer.allocate(4 * HEIGHT * WIDTH);
    for (int at = 0; at < HEIGHT * WIDTH; ++at) {
      rgba.putInt(4 * at, Integer.rotateLeft(argbOf(row, at / WIDTH, at % WIDTH), 8));
    }
    return rgba;
  }

  static void writePng(int row, File file) throws IOException {
    final BufferedImage photo = new BufferedImage(WIDTH, HEIGHT, BufferedImage.TYPE_INT_ARGB);
    for (int at = 0; at < HEIGHT * WIDTH; ++at) {
      photo.setRGB(at % WIDTH, at / WIDTH, argbOf(row, at / WIDTH, at % WIDTH));
    }
    ImageIO.write(photo, "png", file);
  }

  @Override
  public long size() {
    return COUNT;
  }

  @Override
  public Batch read(long row, long seed) {
    try (Image image = recipe.image(rgbaOf(row), HEIGHT, WIDTH)) {
      image.fill(input, seed);
    }
    return new Batch(input, Tensor.of(new long[] {labelOf(row)}, 1));
  }

  @Override
  public boolean augments() {
    return true;
  }

  @Override
  public List<String> classNames() {
    return names;
  }

  @Override
  public Map<String, String> metadata() {
    return recipe.metadata();
  }
}
