package regio;

import java.nio.ByteBuffer;
import java.util.Map;

/** Makes a model's input from pixels, exactly as the command line does from a PNG file of them. */
public final class ImageRecipe extends Handle {
  /** The recipe that a tuned file records. */
  public ImageRecipe(Model model) { this(model, new ImageOptions()); }

  public ImageRecipe(Model model, ImageOptions options) {
    super(model.get(loaded -> Native.createRecipe(loaded, options)), Native::freeRecipe, Sharing.ANY_THREADS);
  }

  /** The model's input, for a batch of one image. */
  public TensorSpec input() { return get(Native::recipeInput); }

  /** The recipe, for {@link Dataset#metadata}. */
  public Map<String, String> metadata() { return Native.map(get(Native::recipeMetadata)); }

  public Image image(Pixels pixels) { return get(recipe -> new Image(Native.createImage(recipe, pixels))); }

  /** From upright, dense rows of red, green, blue and alpha bytes. */
  public Image image(ByteBuffer rgba, int height, int width) { return image(new Pixels(rgba, height, width)); }

  /** See {@link Pixels}. */
  public Image image(ByteBuffer rgba, int height, int width, int rowBytes, boolean premultiplied, int orientation) {
    return image(
        new Pixels(rgba, height, width).rowBytes(rowBytes).premultiplied(premultiplied).orientation(orientation));
  }
}
