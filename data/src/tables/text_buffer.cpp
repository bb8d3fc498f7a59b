// Reads a text file in blocks, and converts it to UTF-8 with iconv.
#include "tables/text_buffer.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tables/strings.h"

namespace reprise::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlockBytes = std::size_t{64} << 10;

constexpr std::string_view kGzipMark = "\x1F\x8B";

/// What people pass by mistake, known by its first bytes.
constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {kGzipMark, "compressed with gzip. Unpack it first"},
    {"PK\x03\x04", "a zip archive or a workbook. Unpack it, or save the sheet as CSV"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook. Save the sheet as CSV"},
};

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
/// Byte-order marks. The first that fits decides.
constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
    {kUtf8Mark, ""},          {"\xFF\xFE\0\0"sv, "UTF-32LE"}, {"\0\0\xFE\xFF"sv, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"}, {"\xFE\xFF", "UTF-16BE"},
};

}  // namespace

TextBuffer::TextBuffer(const std::filesystem::path& path, std::string encoding)
    : file_(path), encoding_(std::move(encoding)) {
  read_into(text_, kBlockBytes);
  if (text_.starts_with(kGzipMark) && std::filesystem::is_regular_file(path)) {
    packed_.emplace(path);
    text_.clear();
    read_into(text_, kBlockBytes);
  }
  for (const auto& [signature, remedy] : kOtherFormats) {
    if (text_.starts_with(signature)) fail("{}: the file is {}.", name(), remedy);
  }
  const auto is_there = [&](const auto& mark) { return text_.starts_with(mark.first); };
  if (const auto* mark = std::ranges::find_if(kMarks, is_there); mark != std::end(kMarks)) {
    encoding_ = mark->second;
  }
  if (!encoding_.empty()) {
    iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      fail("{}: there is no encoding {}. `iconv --list` has their names.", name(),
           excerpt(encoding_));
    }
    converter_.reset(converter, iconv_close);
    undecoded_.swap(text_);
    decode();
  }
  while (text().starts_with(kUtf8Mark)) start_ += kUtf8Mark.size();
}

bool TextBuffer::extend() {
  text_.erase(0, std::exchange(start_, 0));
  if (text_.size() >= kMaxBytes) return false;
  // Doubling keeps the cost linear for a caller that scans a long row again after each call.
  const std::size_t bytes = std::max(kBlockBytes, std::min(text_.size(), kMaxBytes - text_.size()));
  read_into(converter_ ? undecoded_ : text_, bytes);
  if (converter_) decode();
  return true;
}

std::optional<std::string_view> TextBuffer::peek_line() {
  while (true) {
    const std::string_view rest = text();
    const std::size_t length = std::min(rest.find_first_of("\r\n"), rest.size());
    if (holds_end_ && rest.empty()) return std::nullopt;
    // One byte more tells CR from CRLF.
    if (holds_end_ || length + 1 < rest.size()) return rest.substr(0, length);
    if (!extend()) {
      fail_at(name(), line_, "the line is longer than the limit of {} MiB.", kMaxBytes >> 20);
    }
  }
}

void TextBuffer::skip_line() {
  const std::size_t length = peek_line().value_or("").size();
  const std::size_t line_end = text().substr(length).starts_with("\r\n") ? 2 : 1;
  consume(std::min(length + line_end, text().size()), 1);
}

void TextBuffer::read_into(std::string& target, std::size_t bytes) {
  const std::size_t held = target.size();
  target.resize(held + bytes);
  const std::size_t count = packed_ ? packed_->read_some(target.data() + held, bytes)
                                    : file_.read_some(std::span(target).subspan(held));
  target.resize(held + count);
  holds_end_ = count < bytes;
}

void TextBuffer::decode() {
  constexpr std::size_t kMostGrowth = 16;  // Some encodings make several characters of one byte.
  std::string decoded(kMostGrowth * std::min(undecoded_.size(), kBlockBytes), '\0');
  char* from = undecoded_.data();
  std::size_t unread = undecoded_.size();
  int cause = E2BIG;
  while (cause == E2BIG) {
    char* to = decoded.data();
    std::size_t room = decoded.size();
    cause =
        std::cmp_equal(iconv(converter_.get(), &from, &unread, &to, &room), SIZE_MAX) ? errno : 0;
    text_.append(decoded.data(), to);
  }
  undecoded_.erase(0, undecoded_.size() - unread);
  if (cause == 0 || (cause == EINVAL && !holds_end_)) return;
  if (cause == EINVAL) {
    fail("{}: the file ends inside a {} character, so it was cut short.", name(), encoding_);
  }
  fail_at(name(), line_ + std::ranges::count(text(), '\n'),
          "the bytes {} are not {}. Save the file as UTF-8. Or set the option encoding.",
          excerpt(undecoded_.substr(0, 4)), encoding_);
}

}  // namespace reprise::detail
