// The search for NaN and infinity in input arrays.
#pragma once

#include <span>

#include "core/context.hpp"

namespace nearplane {

template <class T>
bool all_finite(Context& context, std::span<const T> values);

}  // namespace nearplane
