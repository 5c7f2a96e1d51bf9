// What all the sessions of one model share.
#pragma once

#include "geometry/rules/lower.hpp"
#include "schema/onnx/onnx_reader.hpp"
#include "tools/libregio/session/batches.hpp"

namespace regio {

/// A network, and what lowering it takes. It never changes, and several threads may lower it at once.
class SharedNetwork {
 public:
  SharedNetwork(std::shared_ptr<const Network> network, std::shared_ptr<const OnnxSource> source, const Limits& limits,
                CustomRules custom_rules);

  const Network& network() const { return *network_; }
  const Graph& graph() const { return network_->graph; }
  const BatchLayout& batch_layout() const { return batch_layout_; }
  const OnnxSource& source() const { return *source_; }
  const Limits& limits() const { return limits_; }
  const CustomRules& custom_rules() const { return custom_rules_; }

  /// Lets a tensor's pages leave resident memory, if they are the file's.
  void release_pages(const Tensor& tensor) const;
  /// Throws ErrorKind::Unsupported with every node that no rule covers, unless some output needs none of them.
  void require_supported() const;

 private:
  std::shared_ptr<const Network> network_;
  BatchLayout batch_layout_;
  std::shared_ptr<const OnnxSource> source_;
  Limits limits_;
  CustomRules custom_rules_;
};

}  // namespace regio
