// A dataset, or a part of one, as a model takes it.
#pragma once

#include "core/parts.hpp"
#include "tools/libregio/loss/objective.hpp"
#include "tools/libregio/session/random.hpp"

namespace regio {

using Positions = std::span<const int64_t>;

/// Reads a batch, as Examples::read_groups or a cache does.
using ReadExamples = std::function<std::vector<Batch>(Positions)>;

/// What reading every example has shown.
struct Survey {
  uint64_t fingerprint = 0;
  ClassCounts class_counts;      ///< As in Targets.
  std::vector<int32_t> classes;  ///< By position, where each example has one label; -1 if that is no class.
  bool uniform = true;           ///< All examples have the same shapes.
  std::vector<int64_t> largest;  ///< The positions of the batch with the largest examples.
  /// The length of the longest of those, and the bytes that were read of each.
  std::pair<int64_t, int64_t> largest_size{0, -1};
  int64_t most_counted = 0;  ///< The widest feed of counted positions, as the longest answer gives.
};

/// Whether the build has models that answer with text.
constexpr bool kBuildsWriting = kSpeechPart.is_built || kSeveralFilesPart.is_built;

class EncoderCache;

/// Its examples have positions 0, 1, ...; each stands for a row of the dataset, which must outlive it.
class Examples {
 public:
  /// Labels are renumbered to the model's `classes`. Throws if there is no example.
  Examples(Dataset& data, const SharedNetwork& network, const ClassNames& classes);

  /// Moves a random share of the examples into a new set. `by_content` keeps identical ones on one side.
  Examples split_off(double share, uint64_t seed, bool by_content = false, const CancelCheck& cancelled = {});
  Examples subset(Positions positions) const;
  /// From now on `read_groups` pads nothing, and examples of one length come together. Survey them before.
  void drop_padding();
  /// From now on, examples come together by these buckets, one for each position. They must outlive it.
  void sort_by(std::span<const int64_t> buckets);
  /// From now on `read_groups` adds what a frozen encoder makes of the examples. The cache must outlive it.
  void encode_with(EncoderCache& cache) { encoder_ = &cache; }
  /// May be null.
  EncoderCache* encoder() const { return encoder_; }
  bool is_padded() const { return is_padded_; }
  /// Their positions. Empty unless they are sequences with lengths.
  std::vector<int64_t> shortest_and_longest() const;
  std::optional<Placement> placement_of(int64_t position) const { return data_->placement(rows_[position]); }
  int64_t length_of(int64_t position) const { return data_->length(rows_[position]); }

  int64_t size() const { return static_cast<int64_t>(rows_.size()); }
  int64_t views() const { return kEmbeddingsPart.is_built ? data_->views() : 1; }
  bool augments() const { return data_->augments(); }
  Batch read(Positions positions, std::optional<uint64_t> augmentation = std::nullopt) const;
  /// Examples of one length.
  Batch read_unpadded(Positions positions, std::optional<uint64_t> augmentation = std::nullopt) const;
  /// The batch whole or, without padding, a part for each run of one length.
  std::vector<Batch> read_groups(Positions positions, std::optional<uint64_t> augmentation = std::nullopt) const;
  /// The positions of batch `number`, in their own order or else by length. The last batch may be short.
  std::vector<int64_t> in_turn(int64_t batch_size, int64_t number) const;
  /// Every position, in a random order in which examples of like length share a batch.
  std::vector<int64_t> shuffled(int64_t batch_size, Random random) const;
  /// The first `count` examples, or all there are.
  Batch first(int64_t count) const { return read(in_turn(count, 0)); }
  /// The batch from which to resolve the loss: the first, unless only a later one shows that the labels are amounts.
  Batch sample(int64_t count, int64_t ignore_index) const;
  /// What reading a batch of `count` takes at most beside the batch, such as its inputs before they are converted.
  int64_t conversion_bytes(int64_t count) const;
  /// Names the example at each row of the batch of these positions, which must outlive the result.
  Describe describer(Positions positions) const;

  /// Checks every example, `chunk` at a time.
  Survey survey(const Objective& objective, int64_t chunk, const CancelCheck& cancelled) const;

  /// Which rows of the data these are.
  const std::vector<int64_t>& rows() const { return rows_; }

 private:
  std::vector<int64_t> rows_at(Positions positions) const;
  Tensor renumbered(const Tensor& labels, Positions positions) const;
  Batch conformed(Batch batch, Positions positions) const;
  /// Which token pads a text is no part of the data, so its fingerprint takes 0 for it.
  void clear_padding(Tensors& inputs, Positions positions) const;
  uint64_t checksum_of(int64_t row) const;
  int64_t bucket_of(int64_t position) const {
    if (kSequencesPart.is_built && buckets_ != nullptr) return buckets_[position];
    return is_padded_ && views() == 1 ? length_bucket(length_of(position)) : length_of(position);
  }
  void sort_by_bucket(std::span<int64_t> positions) const;
  void order_by_length();

  Dataset* data_;
  const SharedNetwork* network_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> by_length_;  ///< The positions; empty if all examples are padded alike.
  std::vector<int64_t> class_numbers_;
  const int64_t* buckets_ = nullptr;
  bool is_padded_ = true;
  EncoderCache* encoder_ = nullptr;
};

/// Gives the batch at least so many counted positions, if it has any. Plans for it then bound those for others.
void widen_counted(Minibatch& batch, int64_t width);

/// The examples of a stage, once all have been checked.
struct StageData {
  Examples training;
  std::optional<Examples> held_out;
  Survey survey;
  Survey held_out_survey;

  /// The positions of at most so many training examples whose label is not ignored, at random.
  std::vector<int64_t> drawn(int64_t count, uint64_t seed) const;
};

/// Batch `number` of `order`; the last may be short.
Positions batch_of(const std::vector<int64_t>& order, int64_t batch_size, int64_t number);

}  // namespace regio
