// Profiles as JSON, as a trace and as a page. report_test.py opens the page in a browser.
#include <nlohmann/json.hpp>

#include "core/explain/recorded.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

using nlohmann::json;

constexpr const char* kOddName = "</script><b>\"\\\x1b[2J\n";

Profile with_odd_name() {
  const Tensor x = counting({3});
  const Profiler profiler({.warmup_steps = 0});
  {
    const Profiler::Step step;
    const Profiler::Scope scope(kOddName);
    exp(x);
  }
  Profiler::record("bad \xff byte", kNan);
  return profiler.profile();
}

TEST(ProfileFiles, KeepDroppedKernelsForTheDiagnosis) {
  Profile profile = recorded("healthy");
  profile.dropped_kernels = {{"cublaslt", "linear: cublasLtMatmul failed", 2, false}};
  const TemporaryFolder folder;
  save_profile(profile, folder / "run.json");
  const Finding verdict = diagnose(load_profile(folder / "run.json")).verdict();
  EXPECT_EQ(verdict.cause, Cause::dropped_kernel);
  EXPECT_TRUE(contains(verdict.verdict, {"cublaslt", "2 kinds of shape"}));
  EXPECT_EQ(verdict.evidence, "linear: cublasLtMatmul failed");
}

TEST(ProfileFiles, KeepEverythingButTheTimelineInBothForms) {
  const TemporaryFolder folder;
  const Profile profile = recorded("sparse_too_dense");
  for (const char* name : {"run.json", "run.html"}) {
    save_profile(profile, folder / name);
    const Profile loaded = load_profile(folder / name);
    EXPECT_EQ(loaded.table(100), profile.table(100));
    EXPECT_EQ(to_string(diagnose(loaded)), to_string(diagnose(profile)));
    EXPECT_EQ(loaded.config, profile.config);
    EXPECT_EQ(loaded.step_samples.size(), profile.step_samples.size());
  }
}

TEST(ProfileFiles, KeepAUsersNameAsText) {
  const TemporaryFolder folder;
  const Profile profile = with_odd_name();
  EXPECT_TRUE(contains(profile.table(), {R"(</script><b>"\\x1b[2J\n)"}));
  EXPECT_FALSE(contains(to_html(profile), {"<b>"}));
  for (const char* name : {"run.json", "run.html"}) {
    save_profile(profile, folder / name);
    const Profile loaded = load_profile(folder / name);
    EXPECT_EQ(loaded.ops.at(0).module, kOddName);
    EXPECT_EQ(loaded.curves.at(0).name, "bad \xef\xbf\xbd byte");
  }
}

TEST(ProfileFiles, AreChromeTracesWithNamedTracks) {
  const json events = json::parse(to_json(with_odd_name())).at("traceEvents");
  std::map<int, std::string> tracks;
  std::map<std::string, json> spans;
  for (const json& event : events) {
    if (event.at("ph") == "M") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") == "X") spans[event.at("cat")] = event;
  }
  ASSERT_EQ(spans.size(), 3U);
  EXPECT_EQ(tracks[spans["step"].at("tid")], "loop");
  EXPECT_EQ(tracks[spans["forward"].at("tid")], test_device().is_cpu() ? "loop" : "cuda:0");
  EXPECT_EQ(spans["forward"].at("name"), "exp");
  EXPECT_EQ(spans["forward"].at("args").at("module"), kOddName);
  EXPECT_GE(spans["scope"].at("ts").get<double>(), spans["step"].at("ts").get<double>());
}

TEST(ProfileFiles, ThatAreDamagedAreRefusedByName) {
  const TemporaryFolder folder;
  const std::string whole = read_file(recorded_path("healthy"));
  const auto refuses = [&](const std::string& text, std::string_view why) {
    return throws([&] { load_profile(folder.write("bad.json", text)); }, {"bad.json", why});
  };
  const auto with = [&](const char* pointer, const json& value) {
    json changed = json::parse(whole);
    changed[json::json_pointer(pointer)] = value;
    return changed.dump();
  };
  EXPECT_TRUE(refuses("", "not a profile"));
  EXPECT_TRUE(refuses(whole.substr(0, whole.size() / 2), "line"));
  EXPECT_TRUE(refuses(std::string(100'000, '['), "nests too deeply"));
  EXPECT_TRUE(refuses(std::string("\xFF\xFE{\0}\0", 6), "UTF-16"));
  EXPECT_TRUE(refuses("[1]", "no \"format_version\""));
  EXPECT_TRUE(
      refuses(with("/format_version", 2), "should be 1, which this release reads, but is 2"));
  EXPECT_TRUE(refuses(with("/ops/1/calls", -3), "item 2 of \"ops\": \"calls\" should be a number"));
  EXPECT_TRUE(refuses(with("/loader", json::object()), "\"loader\" has no \"batches\""));
  EXPECT_TRUE(refuses(with("/ceilings/flops_per_second", 0), "rates above 0"));
  EXPECT_TRUE(throws([&] { load_profile(folder / "none.json"); }, {"none.json", "cannot read"}));
  EXPECT_TRUE(throws([&] { load_profile(folder.path()); }, {"is a folder"}));
  EXPECT_TRUE(throws([&] { save_profile({}, folder / "no/run.html"); }, {"cannot write"}));
}

}  // namespace
}  // namespace reprise::test
