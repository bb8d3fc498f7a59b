// The readers and the loader. Each has a twin of the same name in peer/wide/data.py, which writes
// the files. A subject returns what it read, or a digest of that.
#include "wide/subject.h"

namespace bench::wide {
namespace {

using C = const Call&;

Tensor table(C c) {
  data::CsvReader reader(c.folder / "table.csv");
  const auto columns = static_cast<std::int64_t>(reader.columns());
  std::vector<float> values;
  std::int64_t rows = 0;
  for (; reader.next(); ++rows) {
    for (std::int64_t i = 0; i < columns; ++i)
      values.push_back(static_cast<float>(reader.number(i)));
  }
  return tensor(values, Shape{rows, columns});
}

Subject tokenizing(C first) {
  return {[tokenizer = data::Tokenizer::read(first.folder / "vocab.txt"),
           texts = data::read_labeled_text(first.folder / "texts.csv").texts](C) {
    std::vector<std::int32_t> ids;
    for (const std::string& text : texts) {
      const auto encoded = tokenizer.encode(text);
      ids.insert(ids.end(), encoded.begin() + 1, encoded.end() - 1);  // Less [CLS] and [SEP].
    }
    return tensor(ids);
  }};
}

Tensor graph_sizes(C c) {
  std::vector<std::int64_t> edges;
  for (const auto& graph : data::read_tu_dataset(c.folder).graphs)
    edges.push_back(graph.edge_index.size(1));
  return tensor(edges);
}

/// An epoch, which gives the mean of each image.
Tensor image_epoch(C c) {
  const data::ImageDataset images(data::read_images(c.folder / "images").train, {.size = c.n(0)});
  std::vector<Tensor> means;
  for (const data::ImageBatch& batch : data::Loader(images, {.batch_size = c.n(1)})) {
    means.push_back(mean(batch.images, {1, 2, 3}));
  }
  return cat(means);
}

/// A shuffled epoch, which gives the sum of the labels.
Subject tensor_epoch(C c) {
  data::Loader loader(data::TensorDataset(c[0], c[1]), {.batch_size = c.n(0), .shuffle = true});
  return {[owned = std::make_shared<decltype(loader)>(std::move(loader))](C) {
    std::vector<Tensor> labels;
    for (const auto& [x, y] : *owned) labels.push_back(y);
    return sum(cat(labels));
  }};
}

}  // namespace

Subjects data_subjects() {
  return {
      {"CsvReader", op(table)},
      {"read_labeled_text",
       op([](C c) { return tensor(data::read_labeled_text(c.folder / "texts.csv").labels); })},
      {"Tokenizer", tokenizing},
      {"read_tu_dataset", op(graph_sizes)},
      {"read_images/jpeg", op(image_epoch)},
      {"read_images/png", op(image_epoch)},
      {"read_table", op([](C c) { return data::read_table(c.folder / "table.csv").x; })},
      {"read_image", op([](C c) {
         const Tensor image = data::resize(data::read_image(c.folder / "image.jpg"), c.n(0));
         return data::normalize(data::center_crop(image, c.n(1)), {0.5F}, {0.25F});
       })},
      {"Loader", tensor_epoch},
      // A sum, since a reader that maps its file has read nothing yet.
      {"load_tensors",
       op([](C c) { return sum(load_tensors(c.folder / "x.safetensors").at("x"), 0); })},
      {"load_tensors/pytorch",
       op([](C c) { return sum(load_tensors(c.folder / "x.pt").at("x"), 0); })},
      {"load_npy", op([](C c) { return sum(load_npy(c.folder / "x.npy"), 0); })},
  };
}

}  // namespace bench::wide
