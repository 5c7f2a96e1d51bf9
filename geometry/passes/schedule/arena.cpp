#include "geometry/passes/schedule/arena.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/arithmetic.hpp"
#include "core/ir/plan.hpp"

namespace regio {
namespace {

/// A best-fit allocator over addresses from 0 up.
class Heap {
 public:
  int64_t take(int64_t size) {
    const auto fitting = by_size_.lower_bound({size, 0});
    if (fitting != by_size_.end()) {
      const auto [room, offset] = *fitting;
      remove(offset);
      if (room > size) add(offset + size, room - size);
      return offset;
    }
    int64_t offset = top_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == top_)
      remove(offset = gaps_.rbegin()->first);
    top_ = checked_add(offset, size);
    return offset;
  }

  void give_back(int64_t offset, int64_t size) {
    if (gaps_.contains(offset + size)) size += remove(offset + size);
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == offset) size += remove(offset = before->first);
    }
    add(offset, size);
  }

  int64_t top() const { return top_; }

 private:
  void add(int64_t offset, int64_t size) {
    gaps_[offset] = size;
    by_size_.emplace(size, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t size = gaps_.extract(offset).mapped();
    by_size_.erase({size, offset});
    return size;
  }

  std::map<int64_t, int64_t> gaps_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

int64_t room_for(const Lease& lease) { return round_up(std::max<int64_t>(lease.size_bytes, 1), kBufferAlignmentBytes); }

/// Places the leases as they begin. It takes near-linear time, and reuses what was freed last, which is still cached.
int64_t pack_in_order(std::vector<Lease>& leases) {
  Heap heap;
  std::multimap<size_t, const Lease*> ending;
  for (Lease& lease : leases) {
    for (; !ending.empty() && ending.begin()->first < lease.first; ending.erase(ending.begin())) {
      heap.give_back(ending.begin()->second->offset_bytes, room_for(*ending.begin()->second));
    }
    lease.offset_bytes = heap.take(room_for(lease));
    ending.emplace(lease.last, &lease);
  }
  return heap.top();
}

/// Places the largest leases first, each as low as it fits. It leaves fewer gaps, but takes quadratic time.
int64_t pack_by_size(std::vector<Lease>& leases) {
  std::multimap<int64_t, Lease*> by_size;
  for (Lease& lease : leases) by_size.emplace(-room_for(lease), &lease);
  std::vector<const Lease*> by_offset;
  int64_t top = 0;
  for (const auto& [minus_size, lease] : by_size) {
    int64_t offset = 0;
    for (const Lease* other : by_offset) {
      if (other->offset_bytes >= offset - minus_size) break;
      if (other->first <= lease->last && lease->first <= other->last)
        offset = std::max(offset, other->offset_bytes + room_for(*other));
    }
    lease->offset_bytes = offset;
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, &Lease::offset_bytes), lease);
    top = std::max(top, checked_add(offset, -minus_size));
  }
  return top;
}

}  // namespace

int64_t pack_leases(std::vector<Lease>& leases) {
  constexpr size_t kMostBySize = 4000;
  const int64_t in_order_bytes = pack_in_order(leases);
  if (leases.size() > kMostBySize) return in_order_bytes;
  std::vector<Lease> other = leases;
  const int64_t by_size_bytes = pack_by_size(other);
  if (by_size_bytes < in_order_bytes) leases = std::move(other);
  return std::min(in_order_bytes, by_size_bytes);
}

}  // namespace regio
