// A netCDF file's variables, through libnetcdf.
#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

namespace reprise::detail {

/// libnetcdf is not thread-safe, so one file is open at a time, and other threads wait.
class NetcdfFile {
 public:
  struct Variable {
    int id = 0;
    std::string name;
    std::vector<int> dimensions;  ///< Those that are longer than 1.
    std::size_t size = 1;
  };

  explicit NetcdfFile(const std::filesystem::path& path);
  ~NetcdfFile();
  NetcdfFile(const NetcdfFile&) = delete;
  NetcdfFile& operator=(const NetcdfFile&) = delete;

  /// Those that hold numbers.
  std::vector<Variable> variables() const;
  /// Empty if the variable has no such attribute.
  std::string text(const Variable& variable, const char* attribute) const;
  /// Scaled, and with NaN for a gap, as the CF conventions say.
  std::vector<double> values(const Variable& variable) const;

 private:
  std::vector<double> numbers(const Variable& variable, const char* attribute) const;
  void check(int status) const;

  std::string name_, bytes_;
  std::unique_lock<std::mutex> lock_;
  int id_ = 0;
};

}  // namespace reprise::detail
