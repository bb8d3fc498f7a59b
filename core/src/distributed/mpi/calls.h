// MPI's errors, types and operations, from ours.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>

#include "reprise/kernels/detail/collective.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

inline void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("distributed: {} failed: {}.", call, std::string_view(text.data(), length));
}

inline MPI_Datatype type_of(Collective::Number number) {
  switch (number) {
    case Collective::Number::int32: return MPI_INT32_T;
    case Collective::Number::int64: return MPI_INT64_T;
    case Collective::Number::float32: return MPI_FLOAT;
    case Collective::Number::float64: return MPI_DOUBLE;
    case Collective::Number::bfloat16: return MPI_UINT16_T;
    case Collective::Number::byte: break;
  }
  return MPI_UINT8_T;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's.
inline void add_bfloat16(void* from, void* to, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const BFloat16*>(from);
  auto* sums = static_cast<BFloat16*>(to);
  std::transform(terms, terms + *count, sums, sums, [](BFloat16 a, BFloat16 b) {
    return BFloat16(static_cast<float>(a) + static_cast<float>(b));
  });
}

inline MPI_Op operation_of(const Collective& collective) {
  if (collective.number == Collective::Number::bfloat16) {
    static MPI_Op sum = MPI_OP_NULL;
    if (sum == MPI_OP_NULL)
      check(MPI_Op_create(add_bfloat16, /*commute=*/1, &sum), "MPI_Op_create");
    return sum;
  }
  const Collective::Kind kind = collective.kind;
  if (kind == Collective::Kind::sum) return MPI_SUM;
  return kind == Collective::Kind::min ? MPI_MIN : MPI_MAX;
}

}  // namespace reprise::detail
