// The examples write their files through the routines that the library writes its own with.
#pragma once

#include "reprise/core/detail/output_files.h"

namespace examples {

using reprise::detail::csv_field;
using reprise::detail::Durability;
using reprise::detail::FolderLock;
using reprise::detail::make_folder;
using reprise::detail::replace_file;
using reprise::detail::Replacement;

}  // namespace examples
