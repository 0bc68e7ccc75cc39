#pragma once
#include <cstdlib>
#define TUNE(name, value)                                          \
  ([] {                                                            \
    const char* s = std::getenv(name);                             \
    return s ? static_cast<decltype(value)>(std::atof(s)) : value; \
  }())
