// Instantiates every kernel for one instruction set.
#pragma once

#include "backend_cpu/kernels/lane_wise.hpp"
#include "backend_cpu/kernels/map.hpp"
#include "backend_cpu/kernels/movement.hpp"
#include "backend_cpu/kernels/product.hpp"
#include "core/built.hpp"

namespace regio::cpu {

template <class Isa, size_t... kNumber>
constexpr void enrol_functions(Kernels& table, std::index_sequence<kNumber...> /*numbers*/) {
  ((table.map[static_cast<int>(kVectorisedOps[kNumber])] = map_kernel<Isa, Elementwise<Isa, kVectorisedOps[kNumber]>>),
   ...);
}

template <class Isa, size_t... kNumber>
constexpr void enrol_pairs(Kernels& table, std::index_sequence<kNumber...> /*numbers*/) {
  constexpr size_t kCount = kSecondOfPairCount;
  ((table.pairs[kNumber / kCount][kNumber % kCount] =
        map_kernel<Isa, Pair<Isa, kFirstOfPair[kNumber / kCount], kSecondOfPair[kNumber % kCount]>>),
   ...);
}

template <class Isa, int kVectors, int kRows = Isa::kTileRows[kVectors]>
constexpr void enrol_products(Kernels& table) {
  table.tile_rows[kVectors] = Isa::kTileRows[kVectors];
  table.product[kVectors][kRows] = product_kernel<Isa, kRows, kVectors>;
  if constexpr (kRows > 1) {
    enrol_products<Isa, kVectors, kRows - 1>(table);
  } else if constexpr (kVectors > 1) {
    enrol_products<Isa, kVectors - 1>(table);
  }
}

template <class Isa, int... kRow>
constexpr void enrol_streamed(Kernels& table, std::integer_sequence<int, kRow...> /*rows*/) {
  ((table.streamed_product[kRow + 1] = streamed_product_kernel<Isa, kRow + 1>), ...);
}

template <class Isa, Combine kCombine>
constexpr void enrol_reductions(Kernels& table) {
  constexpr auto kPlace = static_cast<int>(kCombine);
  table.reduce_rows[kPlace] = row_kernel<Isa, kCombine, false>;
  if constexpr (kCombine != Combine::Product)
    table.lane_wise[kPlace] = LaneWise<Isa, kCombine, LaneMode::Plain>::kernel;
  if constexpr (kCombine == Combine::Max)
    table.lane_wise_winner[kPlace] = LaneWise<Isa, kCombine, LaneMode::Winners>::kernel;
}

template <class Isa>
constexpr Kernels kernels_for(const char* name) {
  Kernels table{name, kLanes<Isa>};
  enrol_functions<Isa>(table, std::make_index_sequence<std::size(kVectorisedOps)>());
  enrol_pairs<Isa>(table, std::make_index_sequence<size_t{kFirstOfPairCount} * kSecondOfPairCount>());
  table.not_zero = map_kernel<Isa, NotZero<Isa>>;
  table.tile_vectors = std::size(Isa::kTileRows) - 1;
  enrol_products<Isa, std::size(Isa::kTileRows) - 1>(table);
  table.row_product = row_product_kernel<Isa, std::size(Isa::kTileRows) - 1>;
  if constexpr (kBuildsAttention) enrol_streamed<Isa>(table, std::make_integer_sequence<int, kMostStreamedRows>());
  enrol_reductions<Isa, Combine::Sum>(table);
  enrol_reductions<Isa, Combine::Product>(table);
  enrol_reductions<Isa, Combine::Max>(table);
  enrol_reductions<Isa, Combine::Min>(table);
  table.reduce_rows[0] = row_kernel<Isa, Combine::Sum, true>;
  table.lane_wise[0] = LaneWise<Isa, Combine::Sum, LaneMode::Products>::kernel;
  table.lane_wise_shared = LaneWise<Isa, Combine::Sum, LaneMode::SharedProducts>::kernel;
  table.transpose = transpose_kernel<Isa>;
  table.pack = pack_kernel<Isa>;
  table.add_where = add_where_kernel<Isa>;
  table.spread = spread_kernel<Isa>;
  return table;
}

}  // namespace regio::cpu
