#include "reprise/core/detail/output_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/assertions.h"
#include "support/files.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;
using detail::replace_file;
using detail::Replacement;

class OutputFiles : public testing::Test {
 protected:
  auto file_count() const { return std::ranges::distance(fs::directory_iterator(folder.path())); }

  const TemporaryFolder folder;
  const fs::path file = folder / "result";
};

TEST_F(OutputFiles, KeepTheirPermissions) {
  for (const auto mode : {fs::perms(0600), fs::perms(0664)}) {
    fs::permissions(folder.write("result", "old"), mode);
    replace_file(file, "new");
    EXPECT_EQ(read_file(file), "new");
    EXPECT_EQ(fs::status(file).permissions(), mode);
  }
}

TEST_F(OutputFiles, AreWrittenWhereTheirLinksLead) {
  fs::create_directory(folder / "links");
  fs::create_symlink("second", folder / "links/first");
  fs::create_symlink("../result", folder / "links/second");
  for (const char* text : {"made", "replaced"}) {
    replace_file(folder / "links/first", text);
    EXPECT_EQ(read_file(file), text);
  }
  fs::create_symlink("loop", folder / "loop");
  EXPECT_TRUE(throws([&] { replace_file(folder / "loop", ""); }, {"loop", "symbolic links"}));
}

TEST_F(OutputFiles, GoThroughAPipe) {
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  Replacement::check_possible(file);  // It must not wait for a reader.
  const int reader = open(file.c_str(), O_RDONLY | O_NONBLOCK);
  replace_file(file, "text");
  std::string received(4, ' ');
  EXPECT_EQ(read(reader, received.data(), received.size()), 4);
  close(reader);
  EXPECT_EQ(received, "text");
  EXPECT_TRUE(fs::is_fifo(file));
}

TEST_F(OutputFiles, AreWholeWhenTwoWriteAtOnce) {
  Replacement first(file);
  first.write("first");
  replace_file(file, "second");
  EXPECT_EQ(read_file(file), "second");
  first.commit();
  EXPECT_EQ(read_file(file), "first");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(OutputFiles, ACheckChangesNothing) {
  Replacement::check_possible(file);
  EXPECT_EQ(file_count(), 0);
  Replacement::check_possible(folder.write("result", "old"));
  EXPECT_EQ(read_file(file), "old");
  EXPECT_TRUE(throws([&] { Replacement::check_possible(folder / "no/file"); }, {"no/file"}));
  EXPECT_TRUE(throws([&] { Replacement::check_possible(folder.path()); }, {"directory"}));
}

TEST_F(OutputFiles, AFolderHasOneOwnerAtATime) {
  {
    const detail::FolderLock first(file);
    EXPECT_TRUE(throws([&] { detail::FolderLock{file}; }, {"in use by another run"}));
  }
  const detail::FolderLock next(file);
}

TEST(CsvField, StaysText) {
  using detail::csv_field;
  EXPECT_EQ(csv_field("train/loss-1"), "train/loss-1");
  EXPECT_EQ(csv_field(""), "");
  EXPECT_EQ(csv_field("-1"), "-1");  // A class may be called so.
  for (const std::string formula : {"=cmd()", "+1", "-1+A1", "-", "@sum", " =1"}) {
    EXPECT_EQ(csv_field(formula), "'" + formula);
  }
  EXPECT_EQ(csv_field(R"(=a,"b")"), R"("'=a,""b""")");
  EXPECT_EQ(csv_field("a;=1"), R"("a;=1")");
}

}  // namespace
}  // namespace reprise::test
