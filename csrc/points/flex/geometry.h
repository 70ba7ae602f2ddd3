// Checks a convolution's positions, centres and neighbour lists against each other.
#pragma once

#include <optional>

#include "points/flex/arguments.h"

namespace warpbox {

class Geometry {
 public:
  Geometry(const Checks& checks, const c10::SymInt& batches, const Tensor& positions,
           const Tensor& neighbors, const std::optional<Tensor>& query,
           const std::optional<Tensor>& inverse)
      : checks_(checks),
        positions_(positions),
        centres_(query.value_or(positions)),
        neighbors_(neighbors),
        inverse_(inverse) {
    checks.floating("positions", positions);
    checks.rank("positions", positions, "[B, Dp, N]", 3);
    checks.size("positions", positions, "[B, Dp, N]", 0, batches);
    if (query) {
      checks.floating("query", *query);
      checks.rank("query", *query, "[B, Dp, M]", 3);
      checks.size("query", *query, "[B, Dp, M]", 0, batches);
      checks.size("query", *query, "[B, Dp, M]", 1, dims());
    }
    check_neighbors(checks, neighbors, batches);
    checks.size("neighbors", neighbors, "[B, K, M]", 2, centres_.sym_size(2));
    check_inverse(checks, inverse, neighbors, positions.sym_size(2));
  }

  c10::SymInt dims() const { return positions_.sym_size(1); }
  c10::SymInt count(bool of_centres) const {
    return (of_centres ? centres_ : positions_).sym_size(2);
  }

  void check_features(const char* name, const Tensor& features, bool at_centres) const {
    const char* pattern = at_centres ? "[B, C, M]" : "[B, C, N]";
    checks_.rank(name, features, pattern, 3);
    checks_.size(name, features, pattern, 0, positions_.sym_size(0));
    checks_.size(name, features, pattern, 2, count(at_centres));
  }

  // What a kernel needs in order to gather `features`, or nothing if the result is all zeros. It
  // refers to positions that this object may own, so it must not outlive it.
  std::optional<Moments> moments(const Tensor& features, bool reversed) {
    const Graph graph = checked_graph(checks_, neighbors_, positions_.size(2), reversed, inverse_);
    if (features.numel() == 0 || neighbors_.numel() == 0 || graph.points == 0) return std::nullopt;
    if (positions_.size(1) == 0) return Moments{graph, point_view(features)};
    const at::ScalarType type = real_type({positions_, centres_});
    positions_ = positions_.to(type);
    centres_ = centres_.to(type);
    return Moments{graph, point_view(features), point_view(positions_), point_view(centres_)};
  }

 private:
  Checks checks_;
  Tensor positions_;
  Tensor centres_;
  Tensor neighbors_;
  std::optional<Tensor> inverse_;
};

}  // namespace warpbox
