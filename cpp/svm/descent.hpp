// The descent to the optimum on any number of variables.
#pragma once

#include <functional>
#include <vector>

#include "svm/smo.hpp"
#include "svm/variables.hpp"

namespace nearplane::svm {

struct DescentLimits {
  Index steps_left;
  bool shrinking;
  // Told the gap now and then.
  std::function<void(double gap)> report;
};

// A block that is small enough goes to SMO. Otherwise a part of it is optimised, in the same way,
// and the net change is then carried to the rest. The part is either all the variables that can
// still move, once they are few (shrinking), or a working set of the worst violators.
template <class T>
class Descent {
 public:
  Descent(Context& context, const Points<T>& points, CacheMemory& memory);

  // Stops when the gap is at most `tol` or is lost in rounding, or no steps are left.
  void run(Variables& variables, double tol, DescentLimits& limits);

  // A later run on the same variables reuses their kernel rows, unless this is called: because
  // they are now other variables, or because another descent has used the memory.
  void forget_rows() { smo_.detach(); }

 private:
  // With `is_block`, the variables go to SMO however many they are.
  void descend(Variables& variables, double tol, bool is_block);
  void descend_on_part(Variables& variables, Ids part, double tol, bool is_block);
  Index run_smo(Variables& block, double tol);
  bool shrinking_pays(Index steps_on_block) const;

  Context& context_;
  const Points<T>& points_;
  Smo<T> smo_;
  Index largest_block_;
  DescentLimits* limits_ = nullptr;
  double noise_ = 0;
};

}  // namespace nearplane::svm
