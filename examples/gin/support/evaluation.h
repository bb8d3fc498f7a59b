// Classifying many graphs: those of a part of the split, and those of --predict-on.
#pragma once

#include <vector>

#include "common/classification.h"
#include "features.h"
#include "options.h"

namespace examples::gin {

/// Some of a data set's graphs.
struct Part {
  Samples samples;
  std::vector<Row> rows;
};

/// Makes this rank's batches once, since the same graphs are scored after every epoch.
class Evaluator {
 public:
  Evaluator(const Part& part, const Options& options, reprise::Device device, Group group);

  /// Adds all ranks' graphs.
  void classify(const Gin& model, Classification& result) const;
  /// NaN if there are no graphs.
  double accuracy(const Gin& model) const;

 private:
  const Options& options_;
  Group group_;
  std::vector<reprise::graph::GraphBatch> batches_;
  std::vector<Row> rows_;
};

/// Streams the graphs of `path` into the files that --embeddings and `predictions` name.
void predict_set(const Gin& model, const std::string& path, const std::string& predictions,
                 const Features& features, const Names& classes, const Options& options,
                 Report& report);

}  // namespace examples::gin
