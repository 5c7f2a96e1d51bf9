package regio;

/** A small copy of a photo: 3 bytes for each pixel that its recipe can need. */
public final class Image extends Handle {
  Image(long pointer) { super(pointer, Native::freeImage, Sharing.ANY_THREADS); }

  /**
   * Writes a tensor like {@link ImageRecipe#input}. With a {@code seed} of 0 it takes the centre; with that of
   * {@link Dataset#read}, the recipe's flip and crop apply.
   */
  public void fill(Tensor input, long seed) { call(image -> Native.fill(image, input.writable(), seed)); }
}
