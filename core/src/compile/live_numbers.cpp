// Rewrites element-wise launches to read their varying constants from memory.
#include "compile/live_numbers.h"

#include <algorithm>
#include <cstring>

#include "reprise/kernels/detail/signatures.h"

namespace reprise::detail {

void LiveNumber::write(const Bindings& bindings, std::byte* to) const {
  with_element_type(stored_as, [&]<class T>(T) {
    const T value = from_word(bindings.numbers[number.place], number.dtype).as<T>();
    std::memcpy(to, &value, sizeof value);
  });
}

std::vector<LiveNumber> make_numbers_live(Trace& trace, std::span<const Trace::Launch*> launches,
                                          std::deque<Trace::Launch>& rewritten) {
  std::vector<LiveNumber> lives;
  for (const Trace::Launch*& original : launches) {
    if (!trace.has_varying_number(*original)) continue;
    Trace::Launch copy = original->clone();
    Elementwise* kernel = as_elementwise(*copy.kernel);
    if (kernel == nullptr) continue;
    // The operands are y and then each x, and the numbers the function and then each constant.
    const fn::Signature& signature = fn::kSignatures[kernel->function];
    for (std::size_t i = 0; i < signature.arity; ++i) {
      const Trace::Number& number = copy.numbers[1 + i];
      if (kernel->x[i].defined() || trace.varies[number.place] == 0) continue;
      kernel->x[i] = {kernel->y};
      kernel->x[i].dtype = signature.types[i];
      std::ranges::fill(kernel->x[i].strides, 0);
      copy.operands[1 + i].buffer = static_cast<int>(trace.buffers.size());
      trace.buffers.push_back({.origin = Origin::live, .bytes = size_of(signature.types[i])});
      lives.push_back({number, signature.types[i]});
    }
    copy.numbers.clear();
    original = &rewritten.emplace_back(std::move(copy));
  }
  return lives;
}

}  // namespace reprise::detail
