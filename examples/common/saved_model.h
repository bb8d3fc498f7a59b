// A saved model describes itself. Its file's metadata holds the flags that define it, as
// "--hidden": "16", and lists of names, such as those of its columns and classes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/command_line.h"
#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"

namespace examples {

using Names = std::vector<std::string>;

/// What to save with the weights: the flags of the roles `model` and `remembered`, and `lists`.
reprise::Metadata describe_model(const CommandLine& flags,
                                 const std::map<std::string, Names>& lists = {});

/// The model that --load names. Without a file, or with one from another program, it knows nothing.
class SavedModel {
 public:
  /// Gives the saved flags their values, and throws if one that defines the model was given
  /// another. `all_are_given` says that a configuration file has set the flags that the arguments
  /// did not.
  SavedModel(std::string file, const CommandLine& flags, bool all_are_given = false);

  const reprise::Metadata& metadata() const { return metadata_; }
  /// Empty if no such list was saved.
  Names list(const std::string& name) const;

  /// Where each of the names `found` in the data is in the saved list `name`, which then takes
  /// their place. Throws for one that the model does not know.
  std::vector<std::int64_t> match(const std::string& name, Names& found) const;

  void load_into(reprise::ModelRef model) const;

 private:
  std::string file_;
  reprise::Metadata metadata_;
};

/// Each label that is not negative becomes its entry in `positions`.
reprise::Tensor renumbered(const reprise::Tensor& labels,
                           const std::vector<std::int64_t>& positions);

}  // namespace examples
