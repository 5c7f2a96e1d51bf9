#include "tools/libregio/generate/decoder.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/builder/row_tail.hpp"
#include "regio/dataset.hpp"

namespace regio {
namespace {

constexpr int64_t kTokenAxis = TokenPorts::kTokenAxis;
constexpr int64_t kLeastCapacity = 256;
constexpr int64_t kWidestWindow = 256;  // bounds the memory that a long prompt takes
constexpr int64_t kWindowMultiple = 8;

constexpr const char* kPastSlots = "regio.past_slots";
constexpr const char* kNewSlots = "regio.new_slots";
constexpr const char* kLastRow = "regio.last_row";

/// first, first + 1, ..., but none below 0.
Tensor slots_from(int64_t first, int64_t count) {
  Tensor slots(DType::Int64, {count});
  for (int64_t& slot : slots.values<int64_t>()) slot = std::max<int64_t>(first++, 0);
  return slots;
}

Tensor mask_of(int64_t width, int64_t begin, int64_t end) {
  Tensor mask(DType::Int64, {1, width});
  std::fill(mask.values<int64_t>().begin() + begin, mask.values<int64_t>().begin() + end, 1);
  return mask;
}

/// `cache`, with the last rows of `present` at `slots`.
Value with_new_rows(Value cache, Value present, Value slots) {
  Shape shape = cache.shape();
  shape[kTokenAxis] = slots.size();
  const Indices at = indices(shape);
  Indices source = at;
  source[kTokenAxis] = at[kTokenAxis] + (present.extent(kTokenAxis) - slots.size());
  return assemble(cache.shape(),
                  {whole(cache), Piece{present(source), at}.indexed(kTokenAxis, slots({at[kTokenAxis]}))});
}

std::shared_ptr<Variable> enlarged(const Variable& cache, int64_t capacity) {
  const Tensor old = cache.read();
  Shape shape = old.shape();
  shape[kTokenAxis] = capacity;
  const Tensor larger(old.dtype(), shape);
  const int64_t heads = shape[1];
  for (int64_t head = 0; head < heads; ++head) {
    std::copy_n(old.data() + head * (old.size_bytes() / heads), old.size_bytes() / heads,
                larger.data() + head * (larger.size_bytes() / heads));
  }
  return std::make_shared<Variable>(larger, larger.dtype());
}

}  // namespace

Decoder::Decoder(std::shared_ptr<const SharedNetwork> network, std::unique_ptr<Backend> backend, int64_t cached_plans,
                 int64_t budget_bytes)
    : session_(std::move(network), std::move(backend), cached_plans, budget_bytes > 0),
      ports_(session_.network().graph()) {
  session_.set_budget(budget_bytes, "RunOptions::memory_budget_bytes");
  ports_.require_known();
  const std::vector<std::string> outputs = output_names(session_.network().graph());
  if (outputs.empty()) fail("the model has no output");
  logits_name_ = std::ranges::count(outputs, "logits") > 0 ? "logits" : outputs[0];
  if (ports_.caches.empty()) {
    fixed_length_ = ports_.ids->shape ? std::max<int64_t>((*ports_.ids->shape)[1].extent, 0) : 0;
  } else {
    study_past();
  }
  if (fixed_length_ > 0) return;
  switches_ = LengthSwitches(session_, [&](int64_t length, int64_t past) {
    return past_ == Past::None ? trial_feeds(0, length, length) : trial_feeds(past, length - past, length);
  });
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

void Decoder::reserve(int64_t tokens) {
  if (tokens <= capacity_) return;
  const auto doubled = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max(tokens, kLeastCapacity))));
  const int64_t capacity = std::min(doubled, context_length_);
  session_.forget_plans();
  std::vector<std::shared_ptr<Variable>> larger;
  for (const TokenPorts::Cache& cache : ports_.caches) {
    const Shape shape = shape_of(cache, capacity);
    session_.require_room(2 * element_count(shape) * element_bytes(cache.type()));
    if (caches_.empty()) {
      larger.push_back(std::make_shared<Variable>(Tensor(cache.type(), shape), cache.type()));
    } else {
      const std::shared_ptr<Variable>& old = caches_[larger.size()];
      larger.push_back(cache.has_tokens ? enlarged(*old, capacity) : old);
    }
    // Scores are vectorised along the tokens, so keys that lie this way are not transposed again in every step.
    if (past_ == Past::Buffer && cache.holds_keys()) larger.back()->choose_layout({0, 1, 3, kTokenAxis});
  }
  caches_ = std::move(larger);
  capacity_ = capacity;
}

std::span<const float> Decoder::logits_after(std::span<const int64_t> tokens, int64_t context_length,
                                             const CancelCheck& cancelled) {
  const int64_t count = std::ssize(tokens);
  if (!switches_.agree(count, text_length_)) cached_tokens_.clear();
  text_length_ = count;
  context_length_ = context_length;
  if (past_ == Past::None) {
    const int64_t bucket = switches_.padded_length(count, std::min(length_bucket(count), context_length));
    const int64_t width = fixed_length_ > 0 ? fixed_length_ : bucket;
    run(tokens, {0, count, width, true}, cancelled);
  } else {
    const auto earlier = tokens.first(count - 1);
    keep_shared_start(earlier);
    reserve(count);
    fill_cache(earlier, cancelled);
    run(tokens, {count - 1, 1, 1, true}, cancelled);
  }
  return logits_.values<float>();
}

void Decoder::keep_shared_start(std::span<const int64_t> tokens) {
  const auto differs = std::mismatch(cached_tokens_.begin(), cached_tokens_.end(), tokens.begin(), tokens.end()).first;
  if (differs != cached_tokens_.end()) cached_tokens_.resize(has_states_ ? 0 : differs - cached_tokens_.begin());
}

/// In windows of one width, so that one plan serves them all. They give no logits, and so skip the head.
void Decoder::fill_cache(std::span<const int64_t> tokens, const CancelCheck& cancelled) {
  const int64_t missing = std::ssize(tokens) - std::ssize(cached_tokens_);
  if (missing == 0) return;
  const int64_t even_share = ceil_div(missing, ceil_div(missing, kWidestWindow));
  const int64_t width = ceil_div(even_share, kWindowMultiple) * kWindowMultiple;
  const bool pads = past_ != Past::Exact && !has_states_;
  const int64_t end = switches_.padded_length(text_length_, room());
  while (cached_tokens_.size() < tokens.size()) {
    const int64_t first = std::ssize(cached_tokens_);
    const int64_t count = std::min(width, std::ssize(tokens) - first);
    run(tokens, {first, count, pads ? std::min(width, end - first) : count, false}, cancelled);
  }
}

void Decoder::run(std::span<const int64_t> tokens, const Window& window, const CancelCheck& cancelled) {
  Tensors feeds = feeds_for(tokens, window);
  feeds.merge(switches_.feeds(text_length_));
  for (const TokenPorts::Cache& cache : ports_.caches) {
    if (!cache.has_tokens && window.first == 0) feeds[cache.past->name] = Tensor(cache.type(), shape_of(cache, 0));
  }
  try {
    const std::vector<Tensor> outputs = session_.run(
        window.gives_logits ? "decode" : "prefill", feeds, [&](Trace& trace) { return define(trace, window); },
        cancelled);
    if (window.gives_logits) logits_ = outputs[0];
  } catch (...) {
    if (has_states_) cached_tokens_.clear();  // some of them may have moved on
    throw;
  }
  if (past_ == Past::None) return;
  const auto added = tokens.subspan(window.first, window.count);
  cached_tokens_.insert(cached_tokens_.end(), added.begin(), added.end());
}

/// Padding follows the real tokens, which therefore never see it. Its rows in the cache are written over later.
Tensors Decoder::feeds_for(std::span<const int64_t> tokens, const Window& window) const {
  const Tensor ids(DType::Int64, {1, window.width});
  std::copy_n(tokens.begin() + window.first, window.count, ids.values<int64_t>().begin());
  if (past_ == Past::None) {
    Tensors feeds = ports_.feeds(ids, mask_of(window.width, 0, window.count), 0, false);
    feeds[kLastRow] = slots_from(window.count - 1, 1);
    return feeds;
  }
  if (writes_itself(window))
    return ports_.feeds(ids, mask_of(capacity_, 0, window.first + window.width), window.first, true);

  // With the window, a padded past stays within the context: a graph may cut its mask out of a table of that size.
  const int64_t past = past_ == Past::Exact || window.first == 0 ? window.first : room() - window.width;
  const int64_t total = past + window.width;
  Tensors feeds = ports_.feeds(ids, mask_of(total, past - window.first, total), window.first, past > 0);
  if (head_size_ == 0) return feeds;  // there are no keys
  feeds[kPastSlots] = slots_from(window.first - past, past);
  feeds[kNewSlots] = slots_from(window.first, window.width);
  return feeds;
}

Values Decoder::define(Trace& trace, const Window& window) const {
  const auto is_whole = [&](const TokenPorts::Cache& cache) { return !cache.has_tokens || writes_itself(window); };
  Values stored;
  std::vector<std::string> wanted;
  for (const TokenPorts::Cache& cache : ports_.caches) {
    const Value variable = trace.builder.variable(caches_[stored.size()], cache.past->name);
    stored.push_back(variable);
    const Value past = is_whole(cache) ? variable : gather(variable, trace.bindings.at(kPastSlots), kTokenAxis);
    trace.bindings.try_emplace(cache.past->name, past);  // the first window feeds the states
    wanted.push_back(cache.present);
  }
  if (window.gives_logits) wanted.push_back(logits_name_);
  const Values results = trace.lower(wanted);
  for (size_t k = 0; k < stored.size(); ++k) {
    const Value present = results[k];
    trace.assignments.push_back({stored[k], is_whole(ports_.caches[k])
                                                ? present
                                                : with_new_rows(stored[k], present, trace.bindings.at(kNewSlots))});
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
