// The version of the source, for reports.
#pragma once

namespace examples {

/// The Git commit that this program was built at, or "unknown".
const char* commit();

}  // namespace examples
