// Profiles on disk. The HTML page holds the JSON, and draws everything from it.
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

#include "explain/json.h"
#include "explain/page.h"
#include "reprise/core/detail/output_files.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace {

using detail::fail;

constexpr std::string_view kDataStart = R"(<script id="profile" type="application/json">)";

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string to_html(const Profile& profile) {
  const std::size_t place = detail::kReportPage.find(kDataStart) + kDataStart.size();
  std::string page(detail::kReportPage.substr(0, place));
  // Without a "<", no name can end the script element.
  for (const char letter : to_json(profile)) {
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return page.append(detail::kReportPage.substr(place));
}

void save_profile(const Profile& profile, const std::filesystem::path& path) {
  detail::replace_file(path, path.extension() == ".html" ? to_html(profile) : to_json(profile));
}

Profile load_profile(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    fail("{}: that is a folder. Name a profile in it.", path.string());
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: cannot read it: {}.", path.string(), last_error());
  const std::string contents(std::istreambuf_iterator<char>(file), {});
  std::string_view text = contents;
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{}: the file is in UTF-16. Save it as UTF-8.", path.string());
  }
  if (const std::size_t start = text.find(kDataStart); start != std::string_view::npos) {
    text.remove_prefix(start + kDataStart.size());
    text = text.substr(0, text.find('<'));
  }
  return detail::profile_from_json(text, path.string());
}

}  // namespace reprise
