// Each reader gives one group of entries, or none where the settings do not speak of it.
#pragma once

#include "tools/libregio/folder/settings.hpp"

namespace regio {

/// `regio.image.*`, from the settings of an image processor of Transformers.
Metadata processor_images(Settings processor, const std::string& model_type);
/// Likewise, from timm's `pretrained_cfg`.
Metadata timm_images(Settings timm);
/// Likewise, from what Ultralytics writes into the ONNX file.
Metadata ultralytics_images(const Metadata& exported);

/// `regio.sound.*`, from the settings of a feature extractor.
Metadata processor_sounds(Settings processor);

/// `regio.generation.*`.
Metadata generation_entries(Settings generation);
/// Those of them that start and bound the decoder after an encoder. It takes what it reads out of `generation`.
Metadata decoder_entries(Settings& generation, Settings config);
/// Those of config.json's members that are settings of generation, as older models have them there.
Settings generation_settings_in(Settings config);

}  // namespace regio
