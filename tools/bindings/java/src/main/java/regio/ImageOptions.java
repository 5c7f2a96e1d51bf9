package regio;

/** How photos become a model's input. What is left unset follows what the model has recorded, and then the default. */
public final class ImageOptions {
  private long height;
  private long width;
  private long resize;
  private long stretch = -1;
  private double[] mean = {};
  private double[] deviation = {};
  private long flip;
  private long crop;

  /** For a model that does not fix them; 224 by default. */
  public ImageOptions size(int height, int width) {
    this.height = height;
    this.width = width;
    return this;
  }

  /** The shorter side before the centre is cut out. */
  public ImageOptions resize(int side) {
    resize = side;
    return this;
  }

  /** Squeezes the whole image into the size instead. */
  public ImageOptions stretch(boolean on) {
    stretch = on ? 1 : 0;
    return this;
  }

  /** One number, or one for each channel, for pixels in [0, 1]. By default ImageNet's for colour, and 0 for grey. */
  public ImageOptions mean(double... numbers) {
    mean = numbers.clone();
    return this;
  }

  /** Likewise, with 1 for grey. */
  public ImageOptions deviation(double... numbers) {
    deviation = numbers.clone();
    return this;
  }

  /** In training, mirrors half of the images. */
  public ImageOptions flip(boolean on) {
    flip = on ? 1 : 0;
    return this;
  }

  /** In training, cuts at a random place. */
  public ImageOptions crop(boolean on) {
    crop = on ? 1 : 0;
    return this;
  }
}
