#include <algorithm>
#include <cmath>

#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using Doubles = std::vector<double>;

Doubles progression(double first, double step, int count) {
  Doubles values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

Doubles gaussian(double mean, double deviation, int count) {
  const Tensor draws = randn({count});
  Doubles values = draws.to_vector<double>();
  for (double& value : values) value = mean + value * deviation * 1.000000123;
  return values;
}

class Float64File : public testing::Test {
 protected:
  Tensor load(const Doubles& values, std::string shape = "", bool fortran = false) const {
    if (shape.empty()) shape = std::to_string(values.size()) + ",";
    const std::string header = std::string("{'descr': '<f8', 'fortran_order': ") +
                               (fortran ? "True" : "False") + ", 'shape': (" + shape + ")}";
    const std::string bytes(reinterpret_cast<const char*>(values.data()), 8 * values.size());
    return load_npy(folder.write("x.npy", std::string("\x93NUMPY\1\0", 8) +
                                              static_cast<char>(header.size()) + '\0' + header +
                                              bytes));
  }

  testing::AssertionResult is_refused(const Doubles& values, const std::string& shape = "",
                                      bool fortran = false) const {
    return throws([&] { load(values, shape, fortran); }, {"x.npy", "float64", "int64", "offset"});
  }

  const TemporaryFolder folder;
};

TEST_F(Float64File, IsRefusedWithTimeStamps) {
  EXPECT_TRUE(is_refused(progression(1.7e9, 1, 60)));
  EXPECT_TRUE(is_refused(progression(1.7e9, 0.1, 200'000)));
  EXPECT_TRUE(is_refused(progression(1.7e18, 1e6, 60)));
  EXPECT_TRUE(is_refused(progression(2'460'000.5, 1.0 / 24, 5000)));
  Doubles with_gaps = progression(1.7e9, 1, 60);
  with_gaps[3] = kNan;
  with_gaps[9] = 0;
  EXPECT_TRUE(is_refused(with_gaps));
}

TEST_F(Float64File, IsRefusedWithIdsInAnyOrder) {
  Doubles ids = progression(1e8, 1, 50'000);
  std::ranges::sort(ids, {}, [](double id) { return std::sin(id); });
  EXPECT_TRUE(is_refused(ids));
}

TEST_F(Float64File, IsRefusedWithOneSuchRowOrColumn) {
  Doubles by_column = gaussian(0, 1, 300);
  Doubles by_row = by_column;
  for (std::size_t i = 0; i < 100; ++i)
    by_column[3 * i + 1] = by_row[100 + i] = 1.7e9 + 60.5 * static_cast<double>(i);
  EXPECT_TRUE(is_refused(by_column, "100, 3"));
  EXPECT_TRUE(is_refused(by_column, "10, 10, 3"));
  EXPECT_TRUE(is_refused(by_row, "3, 100"));
  EXPECT_TRUE(is_refused(by_row, "100, 3", true));
}

TEST_F(Float64File, LoadsWithOrdinaryRounding) {
  for (const Doubles& values :
       {gaussian(0, 1, 100'000), gaussian(101'325, 50, 100'000), gaussian(0, 1e12, 100'000),
        gaussian(47.6, 0.01, 1000), progression(0, 1, 60), progression(0, 1e-3, 100'000),
        progression(1.7e9, 86'400, 365), Doubles{1.7e9 + 1}, Doubles(9, 0.1),
        Doubles{0.3, 0.1 + 0.2}, Doubles{1e-300, 3e-300},
        Doubles{std::nan(""), HUGE_VAL, -3.4e38, 0.1, 0.2}, Doubles{}}) {
    EXPECT_TRUE(is_close(load(values), values, {.relative = 1e-7}));
  }
  const Doubles pairs = gaussian(5000, 1, 200'000);
  EXPECT_TRUE(is_close(load(pairs, "100000, 2"), pairs, {.relative = 1e-7}));
}

}  // namespace
}  // namespace reprise::test
