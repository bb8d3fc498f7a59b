// The test texts of a run that has no test file.
#pragma once

#include <cstdint>

#include "reprise/data/labeled_text.h"

namespace examples::text {

/// How the rows were chosen that a model has not seen. A saved model keeps its way.
enum class HoldOut : std::uint8_t {
  by_position,  ///< A fixed permutation of the rows, in files of format 1. Any edit changes it.
  by_text,      ///< A hash of each text, so that neither its place nor other rows matter.
};

/// Moves about a tenth out of `texts`. By text, each `tenth` from 0 to 9 is another one.
reprise::data::LabeledText hold_out(reprise::data::LabeledText& texts, HoldOut how,
                                    std::uint64_t tenth = 0);

}  // namespace examples::text
