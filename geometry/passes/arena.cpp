#include "geometry/passes/arena.hpp"

#include <map>
#include <set>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

constexpr int64_t kLineBytes = 64;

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

}  // namespace

int64_t pack_leases(std::vector<Lease>& leases) {
  Heap heap;
  std::multimap<size_t, const Lease*> ending;
  const auto room_for = [](const Lease& lease) {
    return round_up(lease.size_bytes + (lease.size_bytes == 0), kLineBytes);
  };
  for (Lease& lease : leases) {
    for (; !ending.empty() && ending.begin()->first < lease.first; ending.erase(ending.begin())) {
      heap.give_back(ending.begin()->second->offset_bytes, room_for(*ending.begin()->second));
    }
    lease.offset_bytes = heap.take(room_for(lease));
    ending.emplace(lease.last, &lease);
  }
  return heap.top();
}

}  // namespace regio
