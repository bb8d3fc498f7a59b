// Each rule adds one kind of op to a program, with whatever operands that needs.
#pragma once

#include <cstdint>

#include "properties/builder.h"

namespace reprise::test::rules {

using Rule = void (*)(Builder&);

void unary(Builder& b);
void binary(Builder& b);
void binary_with_number(Builder& b);
void selection(Builder& b);
void conversion(Builder& b);

void reduction(Builder& b);
void running_sum(Builder& b);
void normalization(Builder& b);
void sorting(Builder& b);
void product(Builder& b);
void gathering(Builder& b);
void scattering(Builder& b);

void concatenation(Builder& b);
void stacking(Builder& b);
void padding(Builder& b);
void permuting(Builder& b);
void slicing(Builder& b);
void reshaping(Builder& b);
void expanding(Builder& b);

void dropping(Builder& b);
void assignment(Builder& b);
void shifted_assignment(Builder& b);
void update(Builder& b);

// These add a view of the value x, and return it.
int permuted(Builder& b, int x);
int sliced(Builder& b, int x);
int sliced(Builder& b, int x, int axis, std::int64_t start, std::int64_t end, std::int64_t step);

}  // namespace reprise::test::rules
