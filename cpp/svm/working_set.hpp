// The choice of the variables to optimise next, when all of them are too many for one block.
#pragma once

#include <vector>

#include "svm/variables.hpp"

namespace nearplane::svm {

// The float rows of a block this large fit the default cache.
inline constexpr Index kLargestBlock = 6144;

class WorkingSets {
 public:
  // The free variables are tightly coupled: optimised a part at a time, they converge several
  // times more slowly. So the sets grow with their number.
  static Index size_for(const Variables& variables);

  // Sorted positions, among them the pair `worst`. Valid until the next call.
  Ids next(const Variables& variables, const Extremes& worst);

 private:
  void choose_violators(const Variables& variables, const Extremes& worst, Index count);

  std::vector<Index> chosen_;
  std::vector<Index> violators_;
  Index round_ = 0;
};

// The variables that are part of some violating pair, or none if those are more than half.
std::vector<Index> few_unsettled(const Variables& variables, const Extremes& worst);

}  // namespace nearplane::svm
