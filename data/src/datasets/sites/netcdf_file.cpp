// Loads libnetcdf on first use: linked, its forty libraries would slow every program's start.
#include "datasets/sites/netcdf_file.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>

#include "reprise/core/detail/input_file.h"

namespace reprise::detail {
namespace {

// From netcdf.h.
constexpr int kCharType = 2, kLastNumberType = 11, kStringType = 12;
constexpr std::size_t kMostNameBytes = 256, kMostDimensions = 1024;
constexpr double kDefaultFill = 9.9e36;

constexpr std::size_t kMostValues = std::size_t{1} << 22;

/// Null if it is not installed.
void* netcdf_library() {
  static void* const library = [] {
    for (int version = 30; version >= 11; --version) {
      const std::string file = fmt::format("libnetcdf.so.{}", version);
      if (void* found = dlopen(file.c_str(), RTLD_NOW)) return found;
    }
    return static_cast<void*>(nullptr);
  }();
  return library;
}

/// The arguments must have exactly the types of the function's parameters.
template <class Result = int, class... Arguments>
Result call_netcdf(const char* name, Arguments... arguments) {
  void* function = dlsym(netcdf_library(), name);
  if (function == nullptr) fail("libnetcdf has no {}. Install version 4.4 or later.", name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

std::mutex netcdf_mutex;

}  // namespace

NetcdfFile::NetcdfFile(const std::filesystem::path& path)
    : name_(path.string()), bytes_(InputFile(path).read_all()), lock_(netcdf_mutex) {
  if (netcdf_library() == nullptr) {
    fail("{}: reading netCDF needs libnetcdf. Install it (libnetcdf-dev on Debian), or use CSV.",
         name_);
  }
  // libnetcdf silences HDF5's notes on absent attributes only for the thread that first calls it.
  if (dlsym(netcdf_library(), "H5Eset_auto2") != nullptr) {
    call_netcdf("H5Eset_auto2", std::int64_t{0}, static_cast<void*>(nullptr),
                static_cast<void*>(nullptr));
  }
  // By its path, a file that is cut short would read as zeros, and a name could count as a URL.
  check(call_netcdf("nc_open_mem", "site", 0, bytes_.size(), static_cast<void*>(bytes_.data()),
                    &id_));
}

NetcdfFile::~NetcdfFile() { call_netcdf("nc_close", id_); }

void NetcdfFile::check(int status) const {
  if (status == 0) return;
  fail("{}: this is not a whole netCDF file ({}). Write or download it again.", name_,
       call_netcdf<const char*>("nc_strerror", status));
}

std::vector<NetcdfFile::Variable> NetcdfFile::variables() const {
  std::vector<Variable> found;
  int count = 0;
  check(call_netcdf("nc_inq_nvars", id_, &count));
  for (int id = 0; id < count; ++id) {
    std::string name(kMostNameBytes + 1, '\0');
    std::vector<int> dimensions(kMostDimensions);
    int type = 0, rank = 0, attributes = 0;
    check(call_netcdf("nc_inq_var", id_, id, name.data(), &type, &rank, dimensions.data(),
                      &attributes));
    if (type == kCharType || type > kLastNumberType) continue;
    name.resize(name.find('\0'));
    Variable& variable = found.emplace_back(Variable{id, name});
    for (int axis = 0; axis < rank; ++axis) {
      std::size_t length = 0;
      check(call_netcdf("nc_inq_dimlen", id_, dimensions[axis], &length));
      if (length != 1) variable.dimensions.push_back(dimensions[axis]);
      variable.size = std::min(variable.size * std::min(length, kMostValues + 1), kMostValues + 1);
    }
  }
  return found;
}

std::string NetcdfFile::text(const Variable& variable, const char* attribute) const {
  int type = 0;
  std::size_t length = 0;
  if (call_netcdf("nc_inq_att", id_, variable.id, attribute, &type, &length) != 0) return "";
  std::string text;
  if (type == kCharType) {
    text.resize(length);
    check(call_netcdf("nc_get_att_text", id_, variable.id, attribute, text.data()));
    text.resize(std::min(text.find('\0'), length));
  } else if (type == kStringType && length == 1) {
    char* only = nullptr;
    check(call_netcdf("nc_get_att_string", id_, variable.id, attribute, &only));
    if (only != nullptr) text = only;
    call_netcdf("nc_free_string", length, &only);
  }
  return text;
}

std::vector<double> NetcdfFile::numbers(const Variable& variable, const char* attribute) const {
  int type = 0;
  std::size_t length = 0;
  if (call_netcdf("nc_inq_att", id_, variable.id, attribute, &type, &length) != 0) return {};
  if (type == kCharType || type > kLastNumberType) {
    fail("{}: the {} of \"{}\" is not a number. Store it as one.", name_, attribute, variable.name);
  }
  std::vector<double> values(length);
  check(call_netcdf("nc_get_att_double", id_, variable.id, attribute, values.data()));
  return values;
}

std::vector<double> NetcdfFile::values(const Variable& variable) const {
  if (variable.size > kMostValues) {
    fail("{}: \"{}\" has more than the limit of {} values.", name_, variable.name, kMostValues);
  }
  std::vector<double> values(variable.size);
  if (values.empty()) return values;
  check(call_netcdf("nc_get_var_double", id_, variable.id, values.data()));
  std::vector<double> gaps = numbers(variable, "_FillValue");
  std::ranges::copy(numbers(variable, "missing_value"), std::back_inserter(gaps));
  const auto scale = numbers(variable, "scale_factor"), offset = numbers(variable, "add_offset");
  for (double& value : values) {
    // A float variable's mark is often stored as a double.
    const auto is_mark = [&](double gap) { return std::abs(value - gap) <= 6e-8 * std::abs(gap); };
    if (value > kDefaultFill || std::ranges::any_of(gaps, is_mark)) value = NAN;
    value = value * (scale.empty() ? 1 : scale[0]) + (offset.empty() ? 0 : offset[0]);
  }
  return values;
}

}  // namespace reprise::detail
