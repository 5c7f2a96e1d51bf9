// The preparation of images, as the entries `regio.image.*` of a model's metadata state it.
#pragma once

#include "regio/model.hpp"
#include "tools/libregio/images/shrinking.hpp"

namespace regio {

std::optional<Filter> filter_named(std::string_view name);
std::optional<Filter> filter_of_pillow(double number);

/// How a photo comes to the model's size. It is one entry, so that a later record replaces all of it.
struct Fitting {
  enum class Way : uint8_t {
    Cover,      ///< Scaled until it just covers the size, and cut.
    Stretch,    ///< Squeezed into the size.
    Cut,        ///< Cut, without scaling.
    None,       ///< It must have the size.
    Letterbox,  ///< Scaled until it just fits, and centred on grey.
    Scale,      ///< Scaled to `sides`, and cut.
  };
  Way way = Way::Cover;
  std::vector<double> sides;  ///< {the shorter side}, or {height, width}.
  Filter filter = Filter::Bilinear;
  /// Transformers rounds half of an odd margin down, and torchvision to the even number.
  bool rounds_down = false;
  bool is_bgr = false;
  std::string unsupported;  ///< The settings that regio lacks.

  /// Sets the way that scales to `scaled`, and cuts `size` from that.
  void scale_to(const std::vector<double>& scaled, const std::vector<double>& size);
};

/// A list is empty where nothing is recorded.
struct ImageRecord {
  std::vector<double> size;
  Fitting fitting;
  std::vector<double> mean;
  std::vector<double> deviation;

  static ImageRecord of(const Metadata& metadata);
  Metadata entries() const;
};

/// Such as "0.5,0.5".
std::string comma_list(const std::vector<double>& numbers);

}  // namespace regio
