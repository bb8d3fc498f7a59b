// A CSV table as tensors: numbers standardised, and categories as columns of 0 and 1.
//
//   const data::Table train = data::read_table("train.csv", {.target = "income"});
//   const data::Table test = data::read_table("test.csv", train.encoding);
//   nn::save(model, "model.safetensors", {.metadata = train.encoding.metadata()});
//   const auto encoding = data::TableEncoding::load("model.safetensors");
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reprise/core/tensor_files.h"
#include "reprise/data/csv.h"

namespace reprise::data {

struct TableColumn {
  std::string name;
  bool is_categorical = false;
  std::vector<std::string> categories = {};  ///< In order: numbers by their values, and then texts.
  double mean = 0;                           ///< It stands in for a missing number.
  double shift = 0, scale = 1;               ///< A number becomes (number - shift) / scale.
};

/// How a table's columns become numbers. It is fitted to one file, and then applied to others.
struct TableEncoding {
  explicit TableEncoding() = default;  // So that braces always mean TableOptions.

  std::vector<TableColumn> features;
  std::optional<TableColumn> target;

  /// A name for each column of `Table::x`, such as "age" and "city=Oslo".
  std::vector<std::string> feature_names() const;

  /// For `nn::save` or `save_tensors`, to keep it with a model.
  Metadata metadata() const;
  static TableEncoding load(const std::filesystem::path& model);
  /// Whether a model's metadata holds one.
  static bool is_in(const Metadata& metadata);
};

struct Table {
  Tensor x;  ///< float32 [rows, features]. A missing category has a 0 in all its columns.
  /// [rows]: int64 positions among the target's categories, or else its float32 numbers as they
  /// are. It is undefined if there is no such column.
  Tensor y;
  TableEncoding encoding = TableEncoding();
};

struct TableOptions {
  std::string target = {};
  std::vector<std::string> features = {};  ///< Left empty, every other column that is not ignored.
  std::vector<std::string> ignored = {};
  /// Columns of numbers that are categories, such as a class of 0 or 1. A column of text is anyway.
  std::vector<std::string> categorical = {};
  bool standardize = true;  ///< To mean 0 and variance 1.
  CsvOptions csv = {};
};

/// Fits an encoding to a file whose first row names the columns. One has at most 1,000 categories.
Table read_table(const std::filesystem::path& path, const TableOptions& options = {});

struct TableReuseOptions {
  /// Takes a feature's new category as missing, which is otherwise an error.
  bool ignore_unknown = false;
  CsvOptions csv = {};
};

/// Applies an encoding. Columns are found by name, and the target may be absent.
Table read_table(const std::filesystem::path& path, const TableEncoding& encoding,
                 const TableReuseOptions& options = {});

}  // namespace reprise::data
