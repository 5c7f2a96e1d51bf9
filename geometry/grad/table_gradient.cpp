#include "geometry/grad/table_gradient.hpp"

#include <algorithm>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

constexpr int64_t kTableOverRows = 4;

Raster raster_behind(Value gradient) { return *gradient.builder().command_behind(gradient.id())->as<Raster>(); }

Value row_numbers_of(Builder& builder, const Copy& copy) { return {&builder, copy.target.lookups[0].table}; }

}  // namespace

bool scatters_few_rows(Value gradient) {
  const Command* command = gradient.builder().command_behind(gradient.id());
  const Raster* raster = command == nullptr ? nullptr : command->as<Raster>();
  if (raster == nullptr || !raster->starts_at_zero) return false;
  int64_t rows = 0;
  for (const Copy& copy : raster->copies) {
    const Access& target = copy.target;
    const bool picks_row = target.lookups.size() == 1 && target.lookups[0].axis == 0 && target.at[0] == Index(0);
    if (!picks_row) return false;
    const Value numbers = row_numbers_of(gradient.builder(), copy);
    if (!covers(target.lookups[0].at, numbers.shape())) return false;  // the others may lie outside the table
    rows += numbers.size();
  }
  return rows * kTableOverRows <= gradient.extent(0);
}

Value looked_up_rows(Value gradient) {
  Builder& builder = gradient.builder();
  Raster raster = raster_behind(gradient);
  // The lookups are numbered. A row goes to the place of the last one that hit it.
  std::vector<Piece> hits;
  int64_t count = 0;
  for (const Copy& copy : raster.copies) {
    const Value rows = row_numbers_of(builder, copy);
    const Indices at = indices(rows.shape());
    const Value numbers = reshape(iota(builder, rows.size()) + static_cast<double>(count), rows.shape());
    hits.push_back(Piece{numbers(at), {0}}.indexed(0, rows(at)));
    count += rows.size();
  }
  const Value places = assemble({gradient.extent(0)}, hits);
  for (Copy& copy : raster.copies) copy.target.lookups[0].table = gather(places, row_numbers_of(builder, copy), 0).id();
  Shape shape = gradient.shape();
  shape[0] = count;
  return builder.emit({raster}, {{gradient.dtype(), shape}}).front();
}

Value scattered_again(Value gradient) {
  Builder& builder = gradient.builder();
  const Value again = builder.emit({raster_behind(gradient)}, {{gradient.dtype(), gradient.shape()}}, false).front();
  const ValueId model = builder.program().values[gradient.id()].layout_like;
  if (model != kNoValue) builder.lay_out_like(again, {&builder, model});
  return again;
}

}  // namespace regio
