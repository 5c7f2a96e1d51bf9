#include "tools/libregio/recipe/loss_terms.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "core/decimal.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

std::string without_outer_blanks(const std::string& word) {
  const size_t first = word.find_first_not_of(' ');
  return first == std::string::npos ? "" : word.substr(first, word.find_last_not_of(' ') + 1 - first);
}

std::string in_lower_case(std::string word) {
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return word;
}

/// False if there is no such field, or it cannot have this value.
bool set_field(LossTerm& term, const std::string& key, const std::string& value) {
  if (key == "output" || key == "labels") {
    (key == "output" ? term.output : term.labels) = value;
    return true;
  }
  if (key == "weight") {
    term.weight = decimal_number(value);
    return term.weight >= 0;
  }
  const std::optional<int> kind = option_named("loss").choice_named(value);
  if (key != "loss" || !kind) return false;
  term.kind = static_cast<Loss>(*kind);
  return term.kind <= Loss::Ctc;  // the others are tasks of their own
}

LossTerm parse_loss_term(const std::string& fields) {
  require_built<kLossesPart>();
  LossTerm term{.labels = kLabelsArray, .weight = 1};
  for (size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
    end = fields.find(',', begin);
    const std::string field = fields.substr(begin, end - begin);
    const size_t equals = field.find('=');
    const std::string value = equals == std::string::npos ? "" : without_outer_blanks(field.substr(equals + 1));
    if (!value.empty() && set_field(term, in_lower_case(without_outer_blanks(field.substr(0, equals))), value))
      continue;
    fail(
        "LossOptions::terms cannot take \"{}\". Write output=NAME,labels=ARRAY[,loss=KIND][,weight=X], where KIND is "
        "cross-entropy, bce, mse, l1 or ctc, and X is at least 0",
        field);
  }
  return term;
}

int own_loss_count(const LossOptions& options) {
  const bool stated[] = {!options.terms.empty(), !options.file.empty(), options.rule != nullptr,
                         !options.minimize.empty()};
  return static_cast<int>(std::ranges::count(stated, true));
}

}  // namespace

std::vector<LossTerm> loss_terms(const LossOptions& options) {
  std::vector<LossTerm> terms;
  terms.reserve(options.terms.size());
  for (const std::string& fields : options.terms) terms.push_back(parse_loss_term(fields));
  return terms;
}

bool has_own_loss(const LossOptions& options) { return own_loss_count(options) > 0; }

void check_loss_options(const LossOptions& options) {
  if (own_loss_count(options) + (options.kind == Loss::Auto ? 0 : 1) > 1) {
    fail(
        "state the loss in one way: by LossOptions::kind, LossOptions::terms, LossOptions::minimize, a file or a rule");
  }
  if (options.balance_classes && !options.class_weights.empty()) {
    fail("set LossOptions::class_weights or LossOptions::balance_classes, not both");
  }
  const bool has_terms = !loss_terms(options).empty();
  if (has_terms && options.balance_classes) {
    fail("LossOptions::balance_classes does not apply to LossOptions::terms; give LossOptions::class_weights");
  }
  const bool shapes_classes = options.label_smoothing > 0 || options.balance_classes || !options.class_weights.empty();
  if (shapes_classes && !has_terms && (has_own_loss(options) || options.kind == Loss::Ctc)) {
    fail(
        "LossOptions::label_smoothing and LossOptions::class_weights apply only to the cross-entropies; leave them "
        "out");
  }
}

void check_class_weights(const LossTerm& term, int64_t classes) {
  if (term.class_weights.empty() || std::ssize(term.class_weights) == classes) return;
  fail("{} class weights were given for {} classes; LossOptions::class_weights needs one for each",
       term.class_weights.size(), classes);
}

}  // namespace regio
