// A registry, by address, of the objects that hold a model's state.
//
// C++ cannot list a struct's members, so a forgotten one is found by its address: whatever holds
// parameters or buffers is registered, and the walk knows the bytes that each struct covers.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace reprise {

class FieldVisitor;

namespace detail {

/// A base class that keeps its object's address in a process-wide register.
class Located {
 public:
  using Walk = void (*)(const Located&, FieldVisitor&);

  /// A move hands the entry on, so that it allocates nothing.
  Located(Located&& other) noexcept;
  Located& operator=(Located&& other) noexcept;

  /// Shows `visitor` the parameters and buffers that this object holds.
  void show_contents(FieldVisitor& visitor) const { walk_(*this, visitor); }

 protected:
  explicit Located(Walk walk);
  ~Located();

 private:
  Walk walk_;
};

/// The registered objects that lie within `bytes`, in the order of their addresses.
std::vector<const Located*> located_within(std::span<const std::byte> bytes);

}  // namespace detail
}  // namespace reprise
