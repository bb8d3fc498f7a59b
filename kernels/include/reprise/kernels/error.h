// The library's exception types.
#pragma once

#include <stdexcept>

namespace reprise {

/// What the library throws. The message names the op or the file, the values and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device had no room for a tensor. Nothing is damaged: a smaller request may succeed.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace reprise
