#include "svm/variables.hpp"

namespace nearplane::svm {

Variables::Variables(std::vector<Index> rows, double epsilon)
    : rows_(std::move(rows)),
      epsilon_(epsilon),
      variables_(rows_.size()),
      residual_(round_up(size(), kPadding)),
      up_(residual_.size(), -kInfinity),
      down_(residual_.size(), kInfinity) {}

void Variables::set(Index i, const Variable& variable) {
  n_free_ += variable.is_free() - variables_[i].is_free();
  variables_[i] = variable;
  set_coef(i, variable.coef);
}

void Variables::set_coef(Index i, double coef) {
  Variable& variable = variables_[i];
  n_free_ -= variable.is_free();
  variable.coef = coef;
  n_free_ += variable.is_free();
  up_[i] = !(coef < variable.upper) ? -kInfinity : coef < 0 ? epsilon_ : -epsilon_;
  down_[i] = !(coef > variable.lower) ? kInfinity : coef > 0 ? -epsilon_ : epsilon_;
}

Variables Variables::subset(Ids chosen) const {
  Variables part(rows_of(chosen), epsilon_);
  for (Index k = 0; k < part.size(); ++k) {
    const Index i = chosen[k];
    part.variables_[k] = variables_[i];
    part.n_free_ += variables_[i].is_free();
    part.residual_[k] = residual_[i];
    part.up_[k] = up_[i];
    part.down_[k] = down_[i];
  }
  return part;
}

std::vector<Index> Variables::rows_of(Ids chosen) const {
  std::vector<Index> rows(chosen.size());
  std::ranges::transform(chosen, rows.begin(), [&](Index i) { return rows_[i]; });
  return rows;
}

}  // namespace nearplane::svm
