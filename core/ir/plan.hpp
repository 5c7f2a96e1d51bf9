// A program once its tensors have layouts and addresses: all that a backend sees.
#pragma once

#include "core/ir/box.hpp"
#include "core/ir/program.hpp"

namespace regio {

using BufferId = int32_t;

/// A step has at most this many loops, once neighbours that walk memory as one have been merged.
constexpr int kMaxLoops = 20;

/// Every buffer of the arena, and every band of one, starts at a multiple of this.
constexpr int64_t kBufferAlignmentBytes = 64;

enum class Storage : uint8_t { Unused, Arena, Input, Output, Constant, Variable };

struct Buffer {
  DType type = DType::Float32;
  int64_t size = 0;
  Storage storage = Storage::Unused;
  int64_t place = 0;       ///< The byte offset in the arena, or the number of the input or output.
  SharedWeight weight;     ///< Of a constant. A backend drops it once no step reads more than a copy of its own.
  int64_t room_bytes = 0;  ///< In the arena.
  std::shared_ptr<Variable> variable;

  /// Null unless it is an encoded constant.
  const Encoding* encoding() const {
    return storage == Storage::Constant && weight && weight->encoding ? &*weight->encoding : nullptr;
  }
};

/// A buffer as a box of loops walks it: element offset + sum(strides[k] * i[k]).
struct Strided {
  BufferId buffer = -1;
  int64_t offset = 0;
  Strides strides;
};

/// Moves a region's source or target by `stride` times an element of `table`, which must lie in [-extent, extent).
struct Indirection {
  Strided table;
  int64_t extent = 0;
  int64_t stride = 0;
  bool moves_target = false;
};

/// A strided copy.
struct Region {
  Shape sizes;
  Strided source;
  Strided target;
  Combine combine = Combine::Assign;
  std::vector<Indirection> indirections;
  std::optional<Strided> tested;  ///< If present, only points where it equals the offset of `expected` are copied.
  Strided expected;
};

struct RasterStep {
  BufferId target = -1;
  bool starts_at_zero = false;
  std::vector<Region> regions;
};

/// One line of a tile program. Its result is known by its position in the program.
struct Instruction {
  enum class Kind : uint8_t { Load, Store, Apply, ReduceRow };
  Kind kind = Kind::Load;
  Op op = Op::Cast;                ///< For Apply.
  Combine combine = Combine::Sum;  ///< For ReduceRow, which reduces the last loop.
  DType type = DType::Float32;     ///< Of the result.
  bool per_row = false;            ///< The result does not vary along the last loop.
  int operand = -1;                ///< For Load and Store.
  std::vector<int> arguments;      ///< Earlier instructions. A ReduceRow with two sums their product.
};

/// Elementwise functions and row reductions, applied together to one small tile of a box after another.
/// A program that holds other types than float32, bool and bytes applies a single function.
struct TileProgram {
  Shape sizes;
  std::vector<Strided> operands;
  std::vector<Instruction> code;
};

/// The region of a tile program that only copies, between buffers of one type.
std::optional<Region> plain_copy_of(const TileProgram& program);

/// Whether a tile program can apply `op` along with other functions. `operand` is the type of its last operand.
bool shares_tiles(Op op, DType operand, DType result);

struct ReduceStep {
  Combine combine = Combine::Sum;
  Shape sizes;  ///< The target's loops, from its outermost in memory, and then the reduced ones.
  int target_loops = 0;
  Strided target;
  std::vector<Strided> factors;
  std::vector<Strided> zero_points;  ///< As in Reduce.
  Precision precision = Precision::Float32;
  /// The guards, as boxes. Each element of the target lies in one cell, which gives the points that it reduces.
  std::vector<Box> cells;
  std::optional<Strided> winner;  ///< Receives the offset of `position` at the first extreme.
  Strided position;
  std::optional<TileProgram> epilogue;  ///< Over the target's loops; runs on each finished part of the target.
  bool target_escapes = true;           ///< Something other than the epilogue reads the target.
};

struct HostStep {
  std::string name;
  HostFunction function;
  std::vector<std::pair<BufferId, Shape>> inputs;
  std::vector<std::pair<BufferId, Shape>> outputs;
};

struct Step;

/// Tile programs and reductions that all run for one band before they run for the next. Band k reads only that part of
/// their results which band k wrote: the kth of `count` equal ones.
struct BandStep {
  int64_t count = 0;
  std::vector<Step> steps;
  std::vector<Axes> loops;       ///< For each step, the loops that number the bands, the most significant first.
  std::vector<BufferId> locals;  ///< Nothing else touches these, so the arena holds one band of them.
  bool is_huge = false;  ///< A band leaves the cache anyway, so the threads share one, and there is room for one only.
};

/// Runs its steps for one position after another, with the entries' buffers moved to that position of their stacks.
/// A turn starts with a copy of each state into `current`.
struct ScanStep {
  int64_t length = 0;
  bool reversed = false;
  struct State : Scan::State {
    int64_t size = 0;
  };
  struct Stack : Scan::Stack {
    int64_t entry_size = 0;
    bool is_output = false;
  };
  std::vector<State> states;
  std::vector<Stack> stacks;
  std::vector<Step> steps;
};

template <>
inline constexpr bool kBuildsKind<ScanStep> = kBuildsScans;

struct Step {
  std::variant<RasterStep, TileProgram, ReduceStep, HostStep, BandStep, ScanStep> body;
  std::string origin;
  /// A tile program or a reduction that has one runs only over that part of its last loop: the summed one if
  /// `sums_live`, and else that of its results, whose other elements nothing reads.
  LiveRange live;
  bool sums_live = false;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  size_t first_update = 0;   ///< The first step that writes a variable. From there on a run cannot be cancelled.
  int64_t spared_flops = 0;  ///< As Program::spared_flops.
};

/// Visits each operand of a step, with the box that walks it and whether the step writes it.
void for_each_operand(const Step& step, const std::function<void(const Strided&, const Shape&, bool)>& visit);
/// The points of the loops that move an operand.
int64_t points_of(const Strided& operand, const Shape& sizes);
/// The room for one of `count` bands of a buffer.
int64_t band_bytes(const Buffer& buffer, int64_t count);
/// The room for its own bands that each thread but the first needs, beside the arena.
int64_t worker_band_bytes(const Plan& plan);

/// Whether every cell that has points takes all of the loop.
bool is_whole_in_cells(const ReduceStep& step, size_t loop);
/// Whether no guard leaves out any point.
bool has_all_points(const ReduceStep& step);

// For tile programs and reductions. A loop must be one of the results', and whole in every cell.
std::vector<Strided*> operands_of(Step& step);
std::vector<Strided*> operands_of(ReduceStep& step);
void split_loop(Step& step, int loop, int64_t inner);
/// Keeps the loop's first point.
void drop_loop(Step& step, int loop);
/// The loop that Step::live is a part of.
int live_loop_of(const Step& step);
/// Keeps that loop's points from `begin` to before `end`.
void confine_live_loop(Step& step, int64_t begin, int64_t end);

/// Arithmetic operations. A plan's include those that Winograd's algorithm spares, so that fast and lean plans compare.
int64_t flops_of(const Plan& plan);
int64_t flops_of(const Step& step);
int64_t flops_of(const ReduceStep& step);
/// Bytes of the distinct elements that a step reads and writes.
int64_t traffic_bytes(const Plan& plan, const Step& step);
/// A one-line summary, such as "sum 56x56x64 over 3x3x64 + add relu".
std::string describe(const Step& step);

}  // namespace regio
