#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/data/csv.h"
#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {

class CsvFixture : public testing::Test {
 protected:
  data::CsvReader open(std::string_view bytes, const data::CsvOptions& options = {}) const {
    return data::CsvReader(folder.write("table.csv", bytes), options);
  }

  /// The table on one line, as "<name|name>(field|field)(field|field)".
  std::string read(std::string_view bytes, const data::CsvOptions& options = {}) const {
    data::CsvReader csv = open(bytes, options);
    std::string table;
    for (const std::string& name : csv.header()) table += (table.empty() ? "<" : "|") + name;
    if (!table.empty()) table += '>';
    while (csv.next()) {
      for (std::size_t column = 0; column < csv.columns(); ++column) {
        table += column == 0 ? '(' : '|';
        table += csv.text(column);
      }
      table += ')';
    }
    return table;
  }

  /// Every field as a number, row by row.
  std::vector<double> numbers(std::string_view bytes, const data::CsvOptions& options = {}) const {
    data::CsvReader csv = open(bytes, options);
    std::vector<double> values;
    while (csv.next()) {
      for (std::size_t i = 0; i < csv.columns(); ++i) values.push_back(csv.number(i));
    }
    return values;
  }

  testing::AssertionResult refuses(std::string_view bytes,
                                   std::initializer_list<std::string_view> parts,
                                   const data::CsvOptions& options = {}) const {
    return throws([&] { read(bytes, options); }, parts);
  }

  TemporaryFolder folder;
};

}  // namespace reprise::test
