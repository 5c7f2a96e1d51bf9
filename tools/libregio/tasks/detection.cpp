// A photo shows any number of objects, each with a class and a box.
#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/loss/boxes.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

/// A prediction has the boxes of at least this probability. The average precision also ranks far less likely ones.
constexpr float kLikely = 0.25;
constexpr float kLeastRanked = 0.001;
/// Of two boxes of one class that overlap by more, the less likely one goes.
constexpr float kSameObject = 0.5;
constexpr size_t kMostBoxes = 300;
/// The average precision is taken at IoUs of 0.5, 0.55, ... 0.95.
constexpr int kThresholds = 10;

/// Equal probabilities go by `key`, so that every platform sorts them alike.
struct Ranked {
  float probability;
  int64_t key;

  bool operator<(const Ranked& other) const {
    return probability != other.probability ? probability > other.probability : key < other.key;
  }
};

struct Detection {
  int64_t number;
  float probability;
  Edges edges;
};

/// The likeliest first.
std::vector<Detection> suppressed(const AnchorScores& scores, float least) {
  std::vector<Ranked> candidates;
  for (int64_t at = 0; at < scores.classes * scores.anchors; ++at) {
    if (scores.probability(0, at) >= least) candidates.push_back({scores.probability(0, at), at});
  }
  std::sort(candidates.begin(), candidates.end());
  std::vector<Detection> kept;
  for (size_t k = 0; k < candidates.size() && kept.size() < kMostBoxes; ++k) {
    const auto [probability, at] = candidates[k];
    const Detection next{at / scores.anchors, probability, scores.box(at % scores.anchors)};
    const auto hides = [&](const Detection& one) {
      return one.number == next.number && overlap(one.edges, next.edges) > kSameObject;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(next);
  }
  return kept;
}

/// The area under the curve of the best precision at each recall or above. Bit `threshold` of a key marks a miss.
double average_precision(const std::vector<Ranked>& sorted, int threshold, int64_t labelled) {
  const auto is_hit = [&](const Ranked& one) { return (one.key >> threshold & 1) == 0; };
  double hits = static_cast<double>(std::ranges::count_if(sorted, is_hit));
  double precision = 0;
  double area = 0;
  for (size_t rank = sorted.size(); rank > 0; --rank) {
    if (!is_hit(sorted[rank - 1])) continue;
    precision = std::max(precision, hits-- / static_cast<double>(rank));
    area += precision;
  }
  return area / static_cast<double>(labelled);
}

class PrecisionMetric final : public Metric {
 public:
  explicit PrecisionMetric(int64_t classes) : results_(classes), ranked_(classes) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> counts = feeds.at(kWeightsFeed).values<float>();
    for (int64_t example = 0; example < std::ssize(counts); ++example) {
      if (counts[example] > 0) {
        add_photo({figures[0], example}, boxes_in(feeds.at(kBoxesFeed), example),
                  feeds.at(kPhotosFeed).values<float>().subspan(4 * example, 4));
      }
    }
  }

  /// The means are over the classes that are labelled.
  void report(const ClassNames& names, Evaluation& evaluation) const override {
    double at_half = 0;
    double at_all = 0;
    double classes = 0;
    for (size_t number = 0; number < results_.size(); ++number) {
      if (results_[number].labelled + results_[number].predicted == 0) continue;
      ClassResult& result = evaluation.classes.emplace_back(results_[number]);
      result.name = class_name(names, static_cast<int64_t>(number));
      if (result.labelled == 0) continue;
      std::vector<Ranked> sorted = ranked_[number];
      std::sort(sorted.begin(), sorted.end());
      at_half += result.ap50.emplace(average_precision(sorted, 0, result.labelled));
      for (int threshold = 0; threshold < kThresholds; ++threshold)
        at_all += average_precision(sorted, threshold, result.labelled) / kThresholds;
      ++classes;
    }
    if (classes == 0) return;
    evaluation.map50 = at_half / classes;
    evaluation.map = at_all / classes;
  }

 private:
  /// As in COCO: at each threshold, a detection takes the box of its class that it overlaps most, of those still free.
  void add_photo(const AnchorScores& scores, std::span<const FedBox> boxes, std::span<const float> photo) {
    for (const FedBox& box : boxes) {
      if (box.class_from_one > 0) ++results_[static_cast<size_t>(box.class_from_one) - 1].labelled;
    }
    std::vector<int64_t> taken(boxes.size());  // a bit for each threshold
    for (Detection& found : suppressed(scores, kLeastRanked)) {
      // Labels end at the photo's edge, and so do predictions.
      for (size_t k = 0; k < 4; ++k) found.edges[k] = std::clamp(found.edges[k], photo[k % 2], photo[2 + k % 2]);
      if (found.edges[0] >= found.edges[2] || found.edges[1] >= found.edges[3]) continue;
      int64_t misses = 0;
      for (int threshold = 0; threshold < kThresholds; ++threshold) {
        int64_t* match = nullptr;
        float least = static_cast<float>(10 + threshold) / 20;
        for (size_t k = 0; k < boxes.size(); ++k) {
          if (boxes[k].class_from_one != static_cast<float>(found.number + 1) || (taken[k] >> threshold & 1) != 0)
            continue;
          const float iou = overlap(boxes[k].edges, found.edges);
          if (iou < least) continue;
          least = iou;
          match = &taken[k];
        }
        (match != nullptr ? *match : misses) |= int64_t{1} << threshold;
      }
      std::vector<Ranked>& ranked = ranked_[found.number];
      ranked.push_back({found.probability, std::ssize(ranked) << kThresholds | misses});  // a tie favours no hit
      if (found.probability < kLikely) continue;
      ++results_[found.number].predicted;
      results_[found.number].correct += 1 - (misses & 1);
    }
  }

  std::vector<ClassResult> results_;
  std::vector<std::vector<Ranked>> ranked_;
};

std::unique_ptr<Metric> precision_metric(const LossTerm& term) {
  require_built<kBoxesPart>();
  return std::make_unique<PrecisionMetric>(term.scores.classes);
}

/// In the input's pixels.
Prediction predict_boxes(const Scores& scores) {
  require_built<kBoxesPart>();
  Prediction prediction;
  std::vector<FoundBox>& boxes = prediction.boxes.emplace();
  for (const auto& [number, probability, edges] : suppressed({scores.values, 0}, kLikely))
    boxes.push_back(
        {{number, class_name(scores.names, number), probability}, {edges[0], edges[1], edges[2], edges[3]}});
  return prediction;
}

}  // namespace

const Task kDetection{detection_term, precision_metric, predict_boxes};

void place_in_photo(std::vector<FoundBox>& boxes, const Placement& photo) {
  for (FoundBox& box : boxes) {
    for (const size_t k : {0, 2}) {
      box.edges[k] = std::clamp<double>((box.edges[k] - photo.left) / photo.scale_x, 0, photo.width);
      box.edges[k + 1] = std::clamp<double>((box.edges[k + 1] - photo.top) / photo.scale_y, 0, photo.height);
    }
  }
  std::erase_if(boxes,
                [](const FoundBox& box) { return box.edges[0] >= box.edges[2] || box.edges[1] >= box.edges[3]; });
}

}  // namespace regio
