// Runs the compiled model over images that the loader's workers decode.
#include "evaluation.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/progress_bar.h"

namespace examples::sparse_cnn {
namespace {

namespace fs = std::filesystem;
using namespace reprise;

struct NamedBatch {
  Tensor images;
  std::vector<Row> rows = {};
  REPRISE_FIELDS(images)
};

/// Images with their ids: paths below `root`, or else numbers from 1.
struct NamedImages {
  data::ImageSet set;
  data::ImageDataset images;
  fs::path root;
  bool reports_damage = false;  ///< And does not throw for it.

  std::int64_t size() const { return set.size(); }

  NamedBatch batch(data::Indices indices) const {
    NamedBatch result;
    std::vector<Tensor> pixels;
    for (const std::int64_t index : indices) {
      const fs::path file = fs::path(set.describe(index)).lexically_relative(root);
      const bool is_file = !file.empty() && *file.begin() != "..";
      Row& row = result.rows.emplace_back(Row{is_file ? file.string() : std::to_string(index + 1),
                                              set.labels()[index].item<std::int64_t>()});
      try {
        pixels.push_back(images[index].images);
      } catch (const Error& error) {
        if (!reports_damage) throw;
        row.problem = error.what();
        pixels.push_back(zeros(images.image_shape()));
      }
    }
    result.images = stack(pixels);
    return result;
  }
};

template <class Answer>
void classify(const NamedImages& images, const data::LoaderOptions& loading, Answer& answer,
              const Options& options, Classification& result) {
  data::Loader loader(images, loading);
  ProgressBar bar("classifying, batch", loader.size());
  for (std::int64_t done = 0; const NamedBatch& batch : loader) {
    result.add(batch.rows, answer(batch.images));
    options.run.group.report_progress();
    bar.update(++done, [] { return ""; });
  }
}

/// All files below the folder, in order of their paths. A link to a folder above ends the walk.
void list_files(const fs::path& folder, const fs::path& output, std::vector<std::string>& files,
                int depth = 0) {
  constexpr int kDeepest = 16;
  if (depth > kDeepest)
    throw Error(fmt::format("{}: folders nest more than {} deep.", folder.string(), kDeepest));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::error_code ignored;
    if (name.starts_with('.') || name == "Thumbs.db" || name == "desktop.ini" || name == "__MACOSX")
      continue;
    if (entry.is_directory(ignored)) {
      list_files(entry, output, files, depth + 1);
    } else if (name != output.filename() || !fs::equivalent(entry, output, ignored)) {
      files.push_back(entry.path());
    }
  }
  if (depth == 0) std::ranges::sort(files);
}

bool is_data_set_file(const std::string& file) {
  return file.ends_with(".bin") || file.ends_with("ubyte") || file.ends_with("ubyte.gz");
}

}  // namespace

void evaluate(const Model& model, const Subset& images, const Options& options, Device device,
              const Group& group, Classification& result) {
  data::LoaderOptions loading = options.loader.options_for(device);
  loading.subset = images.indices;
  auto answer = compile_answers<Tensor>(model, options.run);
  classify({images.set,
            data::ImageDataset(images.set, transforms(options, images.set.channels(), false)),
            fs::path(options.run.data) / ""},
           own_part(loading, images.set.size(), group), answer, options, result);
  result.add_other_ranks(group);
}

void predict_files(const Model& model, std::int64_t channels, const Names& classes,
                   const Options& options, Report& report) {
  const fs::path path = options.run.predict_on;
  const bool is_folder = fs::is_directory(path);
  std::vector<std::string> files;
  is_folder ? list_files(path, options.run.predictions, files) : files.push_back(path);
  if (files.empty())
    throw Error(fmt::format("--predict-on {}: the folder holds no files.", path.string()));
  const bool is_data_set = std::ranges::any_of(files, is_data_set_file);

  Classification result(classes, options.run.predictions, is_data_set ? "image" : "file");
  auto answer = compile_answers<Tensor>(model, options.run);
  const Profiler profiler;
  const auto add = [&](const data::ImageSet& set, const fs::path& root) {
    assign(set.labels(), -1);
    classify({set, data::ImageDataset(set, transforms(options, channels, false)), root,
              /*reports_damage=*/true},
             options.loader.options_for(report.device), answer, options, result);
  };
  if (is_data_set) {
    const data::ImageSplits splits = data::read_images(path);
    add(with_channels(splits.test.empty() ? splits.train : splits.test, channels), "/");
  }
  // A part at a time, since a path takes several times the memory of its text.
  const std::int64_t at_once = 64 * options.loader.batch_size;
  for (std::int64_t first = 0; !is_data_set && first < std::ssize(files); first += at_once) {
    const auto part = std::span(files).subspan(first, std::min(at_once, std::ssize(files) - first));
    add({{part.begin(), part.end()},
         zeros(part.size(), {.dtype = DType::int64}),
         static_cast<int>(channels)},
        (is_folder ? path : path.parent_path()) / "");
  }
  result.finish(report);
  report.adopt(profiler, answer.stats());
}

}  // namespace examples::sparse_cnn
