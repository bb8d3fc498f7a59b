// Type erasure for kernels: any kernel struct behind one interface, so that what follows `launch`
// is no template.
#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "reprise/kernels/detail/narrowing.h"
#include "reprise/kernels/kernel.h"

namespace reprise::detail {

enum class Access : std::uint8_t { read, write, update };

/// Sees a kernel's operands and numbers, through nested structs and lists.
class OperandVisitor {
 public:
  virtual void on_view(FieldName name, kernels::View& view, Access access) = 0;
  virtual void on_number(FieldName /*name*/, Scalar /*value*/) {}

 protected:
  ~OperandVisitor() = default;
};

struct ConvertsToAnything {
  template <class T>
  operator T() const;
};

template <class T, std::size_t... I>
constexpr bool has_members(std::index_sequence<I...>) {
  return requires { T{(static_cast<void>(I), ConvertsToAnything{})...}; };
}

/// Calls `function(name, member)` for each view and each number, through nested structs and lists.
template <class T, class Function>
void for_each_operand(FieldName name, T& field, const Function& function) {
  if constexpr (std::is_base_of_v<kernels::View, T> || std::is_enum_v<T> ||
                std::is_convertible_v<T, Scalar>) {
    function(name, field);
  } else if constexpr (HasFields<T>) {
    constexpr std::size_t kListed = decltype(field.reprise_fields())::kCount;
    static_assert(!has_members<T>(std::make_index_sequence<kListed + 1>{}),
                  "A kernel must name all its members in REPRISE_FIELDS, or a replay would not see "
                  "them change.");
    for_each_field(
        field, [&](FieldName inner, auto& member) { for_each_operand(inner, member, function); });
  } else {
    static_assert(
        requires { std::begin(field); },
        "A kernel holds views, numbers, enums, and structs or lists of them.");
    for (auto& item : field) for_each_operand(name, item, function);
  }
}

template <class Field>
void visit_operands(FieldName outer, Field& field, OperandVisitor& visitor) {
  for_each_operand(outer, field, [&]<class T>(FieldName name, T& operand) {
    if constexpr (std::is_same_v<T, kernels::In>) {
      visitor.on_view(name, operand, Access::read);
    } else if constexpr (std::is_same_v<T, kernels::Out>) {
      visitor.on_view(name, operand, Access::write);
    } else if constexpr (std::is_same_v<T, kernels::InOut>) {
      visitor.on_view(name, operand, Access::update);
    } else if constexpr (std::is_enum_v<T>) {
      visitor.on_number(name, static_cast<std::int64_t>(operand));
    } else {
      visitor.on_number(name, operand);
    }
  });
}

/// Two kernels of one kind differ in nothing but their views and numbers.
struct KernelKind {
  const void* type;
  std::uint64_t detail = 0;
};

class AnyKernel {
 public:
  virtual ~AnyKernel() = default;
  virtual std::unique_ptr<AnyKernel> clone() const = 0;
  virtual const char* name() const = 0;
  virtual KernelKind kind() const = 0;
  virtual kernels::Cost work() const = 0;
  virtual void visit(OperandVisitor& visitor) = 0;
  /// Replaces the numbers, in the order in which `visit` sees them.
  virtual void set_numbers(const Scalar* numbers) = 0;
  virtual bool serves(Device device) const = 0;
  virtual kernels::Prepared prepare_on(kernels::CpuStream& stream) const = 0;
  virtual kernels::Prepared prepare_on(kernels::CudaStream& stream) const = 0;
  /// Whether the kernel passes data to other ranks. Those ranks record and replay their steps at
  /// other calls, so a plan neither drops such a launch nor captures it into a CUDA Graph.
  virtual bool is_exchange() const { return false; }
  /// Whether it is an exchange that goes on after its launch, until a later one waits for it. A
  /// plan launches it early, calls `keep_going` between its other launches, and `wind_up` if one
  /// throws.
  virtual bool goes_on() const { return false; }
  virtual void keep_going() const {}
  virtual void wind_up() const noexcept {}
  virtual Narrowables narrowable() const { return {}; }
  // For a kernel that prepares a kernels::Packing.
  virtual std::vector<const kernels::In*> packed_operands() const { return {}; }
  virtual void pack_into(float* /*to*/) const {}
  virtual void run_on(kernels::CpuStream& stream) const = 0;
  virtual void run_on(kernels::CudaStream& stream) const = 0;
};

#ifdef REPRISE_WITH_CUDA
inline constexpr bool kWithCuda = true;
#else
inline constexpr bool kWithCuda = false;
#endif

/// A build without CUDA has the declarations of the CUDA overloads, but must not call them.
template <class Kernel, class Stream>
concept RunsOn = (kWithCuda || std::is_same_v<Stream, kernels::CpuStream>) &&
                 requires(const Kernel& kernel, Stream& stream) { run(kernel, stream); };

template <class Kernel>
concept PacksWeights = requires(const Kernel& kernel, float* to) {
  kernel.weights();
  pack(kernel, to);
};

template <class Kernel>
class KernelOf final : public AnyKernel {
 public:
  KernelOf() = default;
  explicit KernelOf(Kernel&& kernel) : kernel_(std::move(kernel)) {}

  Kernel& get() { return kernel_; }

  std::unique_ptr<AnyKernel> clone() const override { return std::make_unique<KernelOf>(*this); }
  const char* name() const override { return Kernel::kName; }
  KernelKind kind() const override { return {&typeid(Kernel)}; }
  kernels::Cost work() const override { return kernel_.cost(); }
  void visit(OperandVisitor& visitor) override { visit_operands({}, kernel_, visitor); }
  void set_numbers(const Scalar* numbers) override {
    for_each_operand({}, kernel_, [&]<class T>(FieldName, T& operand) {
      if constexpr (std::is_enum_v<T>) {
        operand = static_cast<T>(numbers++->as<std::int64_t>());
      } else if constexpr (std::is_arithmetic_v<T>) {
        operand = numbers++->as<T>();
      } else if constexpr (!std::is_base_of_v<kernels::View, T>) {
        operand = *numbers++;
      }
    });
  }
  bool serves(Device device) const override {
    return device.is_cpu() ? RunsOn<Kernel, kernels::CpuStream>
                           : RunsOn<Kernel, kernels::CudaStream>;
  }
  kernels::Prepared prepare_on(kernels::CpuStream& stream) const override { return ready(stream); }
  kernels::Prepared prepare_on(kernels::CudaStream& stream) const override { return ready(stream); }
  Narrowables narrowable() const override {
    if constexpr (requires {
                    { kernel_.narrowable() } -> std::same_as<Narrowables>;
                  })
      return kernel_.narrowable();
    return {};
  }
  std::vector<const kernels::In*> packed_operands() const override {
    if constexpr (PacksWeights<Kernel>) return kernel_.weights();
    return {};
  }
  void pack_into([[maybe_unused]] float* to) const override {
    if constexpr (PacksWeights<Kernel>) pack(kernel_, to);
  }
  void run_on(kernels::CpuStream& stream) const override { execute(stream); }
  void run_on(kernels::CudaStream& stream) const override { execute(stream); }

 private:
  template <class Stream>
  kernels::Prepared ready([[maybe_unused]] Stream& stream) const {
    if constexpr (RunsOn<Kernel, Stream> && requires { prepare(kernel_, stream); }) {
      return prepare(kernel_, stream);
    } else {
      return {};
    }
  }

  template <class Stream>
  void execute([[maybe_unused]] Stream& stream) const {
    if constexpr (RunsOn<Kernel, Stream>) run(kernel_, stream);
  }

  Kernel kernel_;
};

void submit(const char* op, AnyKernel& kernel);

}  // namespace reprise::detail
