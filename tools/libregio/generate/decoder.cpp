#include "tools/libregio/generate/decoder.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/builder/row_tail.hpp"
#include "regio/dataset.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

constexpr int64_t kTokenAxis = TokenPorts::kTokenAxis;
constexpr int64_t kLeastSpareTokens = 128;
constexpr int64_t kWidestWindow = 256;  // bounds the memory that a long prompt takes
constexpr int64_t kWindowMultiple = 8;
/// Sampling takes at most this many times the size of the logits, with the last step's.
constexpr int64_t kSamplingFactor = 8;

constexpr const char* kLastRow = "regio.last_row";

/// An odd multiple of 32. The features of a key lie that far apart, and so do not evict each other from the caches.
int64_t capacity_for(int64_t tokens) { return round_up(tokens - 32, 64) + 32; }

Tensor mask_of(int64_t width, int64_t begin, int64_t end) {
  Tensor mask(DType::Int64, {1, width});
  std::fill(mask.values<int64_t>().begin() + begin, mask.values<int64_t>().begin() + end, 1);
  return mask;
}

/// What scores add so that they see no slot before `begin`.
Tensor slot_mask(int64_t width, int64_t begin) {
  Tensor mask(DType::Float32, {width});
  std::fill_n(mask.values<float>().begin(), begin, std::numeric_limits<float>::lowest());
  return mask;
}

/// `cache`, with the `count` rows that `present` adds to `past` in its last slots.
Value with_new_rows(Value cache, Value past, Value present, int64_t count) {
  // Where the graph itself appends to all the other slots, it does so in place.
  const Command* command = cache.builder().command_behind(present.id());
  const Raster* joined = command == nullptr ? nullptr : command->as<Raster>();
  if (joined != nullptr && joined->copies[0].source.value == past.id() && present.shape() == cache.shape())
    return present;
  Piece rows = whole(slice(present, kTokenAxis, present.extent(kTokenAxis) - count, count));
  rows.at[kTokenAxis] = rows.at[kTokenAxis] + (cache.extent(kTokenAxis) - count);
  return assemble(cache.shape(), {whole(cache), rows});
}

}  // namespace

Decoder::Decoder(const DecodingNetwork& network, std::unique_ptr<Backend> backend, int64_t cached_plans,
                 int64_t budget_bytes, Precision precision)
    : session_(network.network, std::move(backend), cached_plans), ports_(session_.network().graph()) {
  session_.set_precision(precision);
  session_.set_budget(budget_bytes, "RunOptions::memory_budget_bytes");
  session_.reserve({.output_copies = kSamplingFactor});
  if (kSeveralFilesPart.is_built && !network.source_values.empty()) {
    source_.emplace(network.source_values);
    positions_ = PositionValues(network.shape_values);
    masks_slots_ = network.masks_slots;
  } else {
    ports_.require_known();
  }
  const std::vector<std::string> outputs = output_names(session_.network().graph());
  if (outputs.empty()) fail("the model has no output");
  logits_name_ = std::ranges::count(outputs, "logits") > 0 ? "logits" : outputs[0];
  if (ports_.caches.empty()) {
    fixed_length_ = ports_.ids->shape ? std::max<int64_t>((*ports_.ids->shape)[1].extent, 0) : 0;
  } else if (!has_encoder()) {
    study_past();
  }
  if (fixed_length_ > 0 || has_encoder()) return;
  switches_ = LengthSwitches(session_, [&](int64_t length, int64_t past) {
    return past_ == Past::None ? trial_feeds(0, length, length) : trial_feeds(past, length - past, length);
  });
}

bool Decoder::has_encoder() const { return kSeveralFilesPart.is_built && source_; }

void Decoder::take_source(const Tensors& source, const CancelCheck& cancelled) {
  if (!has_encoder()) {
    if (!source.empty()) fail("the model has no encoder, so it takes no source");
    return;
  }
  if (!source_->take(session_.network().graph(), source)) return;
  cached_tokens_.clear();
  const Session::Watch watch(session_, cancelled);
  if (!ports_.caches.empty() && past_ == Past::None) study_past();
  source_->bind(session_, trial_feeds(1, 1, 2));
  if (!masks_slots_) return;
  const auto feeds_of = [&](int64_t past) { return trial_feeds(past, 1, past + 1); };
  past_ = !has_states_ && positions_.study(session_, feeds_of, source_->shapes()) ? Past::Masked : Past::Exact;
}

Shape Decoder::shape_of(const TokenPorts::Cache& cache, int64_t tokens) const {
  Shape shape = cache.shape(1, tokens);
  if (cache.has_tokens && shape[3] == 0) shape[3] = head_size_;
  return shape;
}

/// Inputs that only serve to see what the graph does.
Tensors Decoder::trial_feeds(int64_t past, int64_t tokens, int64_t mask_width) const {
  Tensors feeds = ports_.feeds(Tensor(DType::Int64, {1, tokens}), mask_of(mask_width, 0, mask_width), past, past > 0);
  for (const TokenPorts::Cache& cache : ports_.caches) {
    feeds[cache.past->name] = Tensor(cache.type(), shape_of(cache, past));
  }
  if (has_encoder()) {
    feeds.merge(Tensors(source_->inputs()));
    feeds[kSlotMask] = slot_mask(past + tokens, 0);
  }
  return feeds;
}

/// Lowers the first attention for one token, to see what it makes of an empty past and of one with room to spare.
void Decoder::study_past() {
  for (const TokenPorts::Cache& cache : ports_.caches) {
    if (cache.present.empty())
      fail("the model has no output \"present...\" to go with its input \"{}\"", cache.past->name);
    has_states_ |= !cache.has_tokens;
  }
  past_ = ports_.mask != nullptr && ports_.positions != nullptr ? Past::Appended : Past::Exact;
  const auto first = std::ranges::find(ports_.caches, true, &TokenPorts::Cache::has_tokens);
  if (first == ports_.caches.end()) return;
  const auto first_present = [&](int64_t past, int64_t mask_width) {
    return session_.shapes_of(trial_feeds(past, 1, mask_width), {first->present})[0];
  };
  const Shape alone = first_present(0, 1);
  if (alone.size() != 4) fail("output \"{}\" has shape {}, which is no cache", first->present, to_string(alone));
  head_size_ = alone[3];

  constexpr int64_t kRoom = 4;
  try {
    if (ports_.mask != nullptr && first_present(kRoom, kRoom)[kTokenAxis] == kRoom) past_ = Past::Buffer;
  } catch (const Error& error) {  // a graph that appends may well refuse a mask that is too short for it
    if (error.kind() != ErrorKind::Invalid) throw;
  }
}

/// One cache at a time, so that each old one goes before the next is made.
void Decoder::enlarge_cache(int64_t capacity) {
  if (!caches_.empty()) session_.forget_plans();
  std::vector<TokenCache> caches = std::exchange(caches_, {});
  std::vector<int64_t> tokens = std::exchange(cached_tokens_, {});
  capacity_ = 0;  // should it fail
  for (size_t k = 0; k < ports_.caches.size(); ++k) {
    const TokenPorts::Cache& port = ports_.caches[k];
    const Shape shape = shape_of(port, capacity);
    if (k == caches.size()) {
      caches.emplace_back(port, shape, past_ != Past::Buffer);
    } else if (port.has_tokens) {
      session_.require_room(element_count(shape) * element_bytes(port.type()));
      caches[k].enlarge(capacity);
    }
  }
  caches_ = std::move(caches);
  cached_tokens_ = std::move(tokens);
  capacity_ = capacity;
}

/// Whether a cache that grows as it fills is sure to fit, beside the weights and their copies.
bool Decoder::has_ample_budget(int64_t tokens) const {
  constexpr int64_t kFactor = 4;
  constexpr int64_t kPlansBytes = 64 << 20;
  int64_t size_bytes = total_bytes(session_.network().graph().initializers);
  for (const TokenPorts::Cache& cache : ports_.caches)
    size_bytes += element_count(shape_of(cache, tokens + kLeastSpareTokens)) * element_bytes(cache.type());
  return size_bytes < (session_.budget_bytes() - session_.start_bytes() - kPlansBytes) / kFactor;
}

void Decoder::plan_ahead(int64_t prompt_length, int64_t final_length, int64_t context_length,
                         const CancelCheck& cancelled) {
  if (session_.budget_bytes() == 0) return;
  context_length_ = context_length;
  if (past_ != Past::None) {
    // The answer may well be shorter, so the whole cache is made at once only where it must be.
    if (final_length <= capacity_ || has_ample_budget(final_length)) return;
    enlarge_cache(std::min(capacity_for(final_length), context_length));
  }
  // The prompt's first window may have no past, its last has the longest, and the one before may be wider.
  std::vector<Window> windows = past_ == Past::None ? std::vector<Window>() : windows_for(0, prompt_length);
  if (!windows.empty()) windows.pop_back();
  if (windows.size() > 3) windows.erase(windows.begin() + 1, windows.end() - 2);
  windows.push_back(windows_for(final_length - 1, final_length).back());

  const Session::Watch watch(session_, cancelled);
  const std::vector<int64_t> tokens(final_length);
  for (const Plans kind : {Plans::FastIfTheyFit, Plans::Lean}) {
    session_.set_plans(kind);
    if (has_encoder() && !source_->is_encoded()) source_->plan(session_, trial_feeds(1, 1, 2));
    for (const Window& window : windows) plan_for(window, feeds_for(tokens, window));
    if (kind == Plans::Lean) return session_.require_room(0);
    if (session_.measures_within_budget()) return;
    session_.forget_plans();
  }
}

std::span<const float> Decoder::logits_after(std::span<const int64_t> tokens, int64_t context_length,
                                             const CancelCheck& cancelled) {
  if (has_encoder() && !source_->is_encoded()) source_->encode(session_, trial_feeds(1, 1, 2), cancelled);
  const int64_t count = std::ssize(tokens);
  if (!switches_.agree(count, text_length_)) cached_tokens_.clear();
  text_length_ = count;
  context_length_ = context_length;
  keep_shared_start(tokens.first(count - 1));
  if (past_ != Past::None && count > capacity_)
    enlarge_cache(std::min(capacity_for(count + std::max(count / 2, kLeastSpareTokens)), context_length));
  for (const Window& window : windows_for(std::ssize(cached_tokens_), count)) run(tokens, window, cancelled);
  return logits_.values<float>();
}

void Decoder::keep_shared_start(std::span<const int64_t> tokens) {
  const auto differs = std::mismatch(cached_tokens_.begin(), cached_tokens_.end(), tokens.begin(), tokens.end()).first;
  if (differs != cached_tokens_.end()) cached_tokens_.resize(has_states_ ? 0 : differs - cached_tokens_.begin());
}

/// The cache is filled in windows of one width, so that one plan serves them all. They give no logits, and so skip the
/// head.
std::vector<Decoder::Window> Decoder::windows_for(int64_t cached, int64_t length) const {
  if (past_ == Past::None) {
    const int64_t bucket = switches_.padded_length(length, std::min(length_bucket(length), context_length_));
    return {{0, length, fixed_length_ > 0 ? fixed_length_ : bucket, true, length}};
  }
  std::vector<Window> windows;
  if (const int64_t missing = length - 1 - cached; missing > 0) {
    // After an encoder, a decoder with a past is exported for one token, and may lack a causal mask.
    const int64_t width =
        has_encoder() ? 1 : round_up(ceil_div(missing, ceil_div(missing, kWidestWindow)), kWindowMultiple);
    const bool pads = past_ != Past::Exact && !has_states_;
    const int64_t end = switches_.padded_length(length, room());
    for (int64_t first = cached; first < length - 1; first += width) {
      const int64_t count = std::min(width, length - 1 - first);
      windows.push_back({first, count, pads ? std::min(width, end - first) : count, false, length});
    }
  }
  windows.push_back({length - 1, 1, 1, true, length});
  return windows;
}

Executable& Decoder::plan_for(const Window& window, const Tensors& feeds) {
  const std::string purpose = text("{} after {}", window.gives_logits ? "decode" : "prefill", past_length(window));
  return session_.plan(purpose, feeds, [&](Trace& trace) { return define(trace, window); });
}

void Decoder::run(std::span<const int64_t> tokens, const Window& window, const CancelCheck& cancelled) {
  const Tensors feeds = feeds_for(tokens, window);
  for (const TokenCache& cache : caches_) cache.end_after(window.first + window.width);
  try {
    stop_if(cancelled);
    const Session::Watch watch(session_, cancelled);
    const std::vector<Tensor> outputs = session_.run(plan_for(window, feeds), feeds, cancelled);
    if (window.gives_logits) logits_ = outputs[0];
  } catch (...) {
    if (has_states_) cached_tokens_.clear();  // some of them may have moved on
    throw;
  }
  if (past_ == Past::None) return;
  const auto added = tokens.subspan(window.first, window.count);
  cached_tokens_.insert(cached_tokens_.end(), added.begin(), added.end());
}

Tensors Decoder::feeds_for(std::span<const int64_t> tokens, const Window& window) {
  Tensors feeds = token_feeds(tokens, window);
  if (has_encoder()) {
    feeds.merge(Tensors(source_->inputs()));
    const int64_t past = past_length(window);
    if (masks_slots_) feeds[kSlotMask] = slot_mask(past + 1, past - window.first);
    const auto feeds_of = [&](int64_t length) { return trial_feeds(length, 1, length + 1); };
    if (past_ == Past::Masked) feeds.merge(positions_.at(session_, feeds_of, window.first));
  }
  feeds.merge(switches_.feeds(window.text_length));
  for (const TokenPorts::Cache& cache : ports_.caches) {
    if (!cache.has_tokens && window.first == 0) feeds[cache.past->name] = Tensor(cache.type(), shape_of(cache, 0));
  }
  return feeds;
}

/// With the window, a padded past stays within the context: a graph may cut its mask out of a table of that size.
int64_t Decoder::past_length(const Window& window) const {
  if (past_ == Past::Buffer) return capacity_;
  if (past_ == Past::Masked) return room() - 1;
  return past_ == Past::Exact || window.first == 0 ? window.first : room() - window.width;
}

/// Padding follows the real tokens, which therefore never see it. Its rows in the cache are written over later.
Tensors Decoder::token_feeds(std::span<const int64_t> tokens, const Window& window) const {
  const Tensor ids(DType::Int64, {1, window.width});
  std::copy_n(tokens.begin() + window.first, window.count, ids.values<int64_t>().begin());
  if (past_ == Past::None) {
    Tensors feeds = ports_.feeds(ids, mask_of(window.width, 0, window.count), 0, false);
    feeds[kLastRow] = Tensor::of<int64_t>({1}, {window.count - 1});
    return feeds;
  }
  if (past_ == Past::Buffer)
    return ports_.feeds(ids, mask_of(capacity_, 0, window.first + window.width), window.first, true);

  const int64_t past = past_length(window);
  const int64_t total = past + window.width;
  return ports_.feeds(ids, mask_of(total, past - window.first, total), window.first, past > 0);
}

Values Decoder::define(Trace& trace, const Window& window) const {
  const auto is_whole = [&](const TokenPorts::Cache& cache) { return !cache.has_tokens || past_ == Past::Buffer; };
  const int64_t length = past_length(window);
  Values stored;
  std::vector<std::string> wanted;
  for (const TokenPorts::Cache& cache : ports_.caches) {
    const Value variable = trace.builder.variable(caches_[stored.size()].variable(), cache.past->name);
    stored.push_back(variable);
    const Value past =
        is_whole(cache) ? variable : slice(variable, kTokenAxis, capacity_ - window.width - length, length);
    trace.bindings.try_emplace(cache.past->name, past);  // the first window feeds the states
    wanted.push_back(cache.present);
  }
  if (window.gives_logits) wanted.push_back(logits_name_);
  const Values results = trace.lower(wanted);
  for (size_t k = 0; k < stored.size(); ++k) {
    const TokenPorts::Cache& cache = ports_.caches[k];
    const Value past = trace.bindings.at(cache.past->name);
    trace.assignments.push_back(
        {stored[k], is_whole(cache) ? results[k] : with_new_rows(stored[k], past, results[k], window.width)});
  }
  if (!window.gives_logits) return {};

  const Value logits = results.back();
  if (logits.rank() != 3 || logits.extent(1) != window.width || !is_float(logits.dtype())) {
    fail("output \"{}\" has shape {} for {} tokens. A language model gives scores [batch, tokens, vocabulary]",
         logits_name_, to_string(logits.shape()), window.width);
  }
  const auto last_row_of = [&](Value matrix) { return gather(matrix, trace.bindings.at(kLastRow), 0); };
  return {cast(past_ == Past::None ? RowTail(logits).rebuild(last_row_of) : logits, DType::Float32)};
}

}  // namespace regio
