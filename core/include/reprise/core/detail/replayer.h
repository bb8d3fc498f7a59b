// The type-erased engine behind `compile`: `Call` hides the types of a step's arguments and result
// from `Replayer`, which traces and replays it.
#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "reprise/core/walk.h"

namespace reprise {

struct CompileOptions;
struct CompileStats;

namespace detail {

/// One call of a step.
class Call {
 public:
  /// Tells apart calls whose arguments differ in type.
  virtual const void* signature() const = 0;
  virtual void visit_arguments(FieldVisitor& visitor) = 0;
  /// Runs the step: with `rewrite`, on copies of the arguments which `rewrite` has visited first.
  virtual void invoke(FieldVisitor* rewrite) = 0;
  virtual void visit_result(FieldVisitor& visitor) = 0;
  virtual std::shared_ptr<const void> copy_result() const = 0;
  virtual void set_result(const void* copy) = 0;

 protected:
  ~Call() = default;
};

template <class Step, class... Args>
class CallOf final : public Call {
  using Returned = std::decay_t<std::invoke_result_t<Step&, const Args&...>>;
  using Result = std::conditional_t<std::is_void_v<Returned>, std::tuple<>, Returned>;
  static_assert((std::is_copy_constructible_v<Args> && ...),
                "The arguments of a compiled step are copied. Capture a model by reference.");
  static_assert(std::is_copy_constructible_v<Result>,
                "A compiled step returns tensors, or a struct, tuple or vector of them.");

 public:
  explicit CallOf(Step& step, const Args&... args) : step_(step), args_(args...) {}

  const void* signature() const override {
    static char unique;
    return &unique;
  }
  void visit_arguments(FieldVisitor& visitor) override { visitor.walk(args_); }
  void invoke(FieldVisitor* rewrite) override {
    if (rewrite == nullptr) return invoke_with(args_);
    std::tuple<Args...> copies = args_;
    rewrite->walk(copies);
    invoke_with(std::as_const(copies));
  }
  void visit_result(FieldVisitor& visitor) override { visitor.walk(result()); }
  std::shared_ptr<const void> copy_result() const override {
    return std::make_shared<std::optional<Result>>(result_);
  }
  void set_result(const void* copy) override {
    result_ = *static_cast<const std::optional<Result>*>(copy);
  }

  Returned take_result() {
    if constexpr (!std::is_void_v<Returned>) return std::move(result());
  }

 private:
  template <class Tuple>
  void invoke_with(const Tuple& args) {
    if constexpr (std::is_void_v<Returned>) {
      std::apply(step_, args);
      result_.emplace();
    } else {
      result_.emplace(std::apply(step_, args));
    }
  }

  Result& result() { return *result_; }  // NOLINT(bugprone-unchecked-optional-access)

  Step& step_;
  std::tuple<const Args&...> args_;
  std::optional<Result> result_;
};

class Replayer {
 public:
  explicit Replayer(const CompileOptions& options);
  Replayer(Replayer&&) noexcept;
  Replayer& operator=(Replayer&&) noexcept;
  ~Replayer();

  void run(Call& call);
  void reset();
  CompileStats stats() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace detail
}  // namespace reprise
