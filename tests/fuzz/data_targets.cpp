// The readers of the data layer.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include "data/datasets/pickle_writer.h"
#include "data/datasets/python3_pickles.h"
#include "data/images/image_writer.h"
#include "fuzz/target.h"
#include "reprise/core/creation.h"
#include "reprise/data/csv.h"
#include "reprise/data/graph_dataset.h"
#include "reprise/data/images.h"
#include "reprise/data/labeled_text.h"
#include "reprise/data/node_dataset.h"
#include "reprise/data/site_dataset.h"
#include "reprise/data/tokenizer.h"
#include "support/files.h"

namespace reprise::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Seeds = std::vector<Contents>;

auto given(Seeds seeds) {
  return [seeds = std::move(seeds)] { return seeds; };
}

void read_table(const fs::path& file) {
  for (data::CsvReader csv(file); csv.next();) {
    for (const std::string& name : csv.header()) csv.find_column(name);
    csv.text(0);
    if (csv.columns() > 1) csv.integer(1);
    for (std::size_t i = 2; i < csv.columns(); ++i) {
      if (!csv.is_missing(i)) csv.number(i);
    }
  }
}

void read_nodes(const fs::path& file) { data::read_node_dataset(file, {.undirected = true}); }

Seeds planetoid_seeds() {
  using namespace test::pickle;
  Contents files = {file(csr(3, 2, {0, 1, 2, 4}, {0, 1, 0, 1}, {1, 2, 3, 4})),
                    file(array<int>({3, 2}, {0, 1, 1, 0, 0, 0})),
                    file(array<float>({1, 2}, {1, 0})),
                    file(array<int>({1, 2}, {0, 1})),
                    file(array<float>({2, 2}, {5, 0, 0, 6})),
                    file(array<int>({2, 2}, {1, 0, 0, 1})),
                    "5\n3\n",
                    file(graph({{0, {5, 1}}, {4, {4}}}))};
  Seeds seeds{files};
  using namespace test::python3;
  for (const std::string_view features : {kProtocol2, kColumnMajor, kSparse}) {
    files[0] = features;
    seeds.push_back(files);
  }
  return seeds;
}

void read_vocabulary(const fs::path& file) {
  const data::Tokenizer tokenizer = data::Tokenizer::read(file);
  tokenizer.decode(tokenizer.encode(test::read_file(file.parent_path() / "text")));
}

Seeds tokenizer_seeds() {
  const std::string text = "ab cafes [SEP] 12\u00E9";
  const std::string merging = R"({"normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence",
      "pretokenizers":[{"type":"Digits","individual_digits":true},
                       {"type":"Split","pattern":{"Regex":"\\w+"},"behavior":"Isolated"},
                       {"type":"ByteLevel","add_prefix_space":true,"use_regex":true}]},
      "added_tokens":[{"id":3,"content":"[SEP]","special":true,"lstrip":true}],
      "model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}})";
  return {{data::Tokenizer({"[UNK]", "[CLS]", "[SEP]", "cafe", "##s"}).to_json(), text},
          {data::Tokenizer::bytes().to_json(), text},
          {merging, text}};
}

void stream_texts(const fs::path& file) {
  for (data::TextReader reader(file); reader.next();) {
  }
}

/// With the features that reading the whole set finds.
void stream_graphs(const fs::path& file) {
  for (data::TuReader reader(file, data::read_tu_dataset(file).feature_names); reader.next();) {
  }
}

Seeds idx_seeds() {
  const std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02wxyz"s;
  const std::string labels = "\0\0\x08\x01\0\0\0\x02\x01\x03"s;
  const test::TemporaryFolder folder;
  gzFile packed = gzopen((folder / "packed").c_str(), "wb");
  gzfwrite(images.data(), 1, images.size(), packed);
  gzclose(packed);
  return {{images, labels}, {test::read_file(folder / "packed"), labels}};
}

Seeds femnist_seeds() {
  const std::vector<int> pixels(std::size_t{28} * 28 - 1, 1);
  return {{fmt::format(R"({{"users":["a"],"user_data":{{"a":{{"y":[7],"x":[[0.5,{}]]}}}}}})",
                       fmt::join(pixels, ","))}};
}

Seeds image_seeds() {
  const std::string samples = "Four rows of four pixels, in red, green and blue";
  return {{test::png_of({4, 4, 3, samples})},
          {test::png_of({4, 3, 2, samples, 16})},
          {test::jpeg_of({4, 4, 3, samples})},
          {test::jpeg_of({4, 3, 4, samples}, true)}};
}

void read_images(const fs::path& file) { data::read_images(file); }

}  // namespace

std::vector<Target> data_targets() {
  return {
      {"csv",
       {"table.csv"},
       read_table,
       given({{"name,n,x\r\n\"a \"\"b\"\"\nc\",1,-2.5e3\r\nd,2.0,NA\r\n"},
              {"\xEF\xBB\xBFsep=;\nA title;;\n\nname;n;x\na;1;0,5\nb;+2;1.234,5\n"},
              {"\xFF\xFEx\0\t\0001\0\n\0\x3D\xD8\x00\xDE\t\0002\0"s}})},
      {"graph_csv",
       {"nodes.csv", "edges.csv"},
       read_nodes,
       given({{"id,x,label,split\na,1,A,train\nb,0,B,test\nc,2,,\n", "source,target,w\na,b,2\n"},
              {",x,y,train_mask\n1,0,1,True\n2,0,2.0,0\n", "1 2.0\n2 2\n"}})},
      {"linqs",
       {"toy.content", "toy.cites"},
       read_nodes,
       given({{"7\t0\t1\tRules\n9\t1\t0\tTheory\n", "7\t9\n9\t9\n"}})},
      {"planetoid",
       {"ind.toy.allx", "ind.toy.ally", "ind.toy.x", "ind.toy.y", "ind.toy.tx", "ind.toy.ty",
        "ind.toy.test.index", "ind.toy.graph"},
       read_nodes,
       planetoid_seeds},
      {"tu",
       {"T_A.txt", "T_graph_indicator.txt", "T_graph_labels.txt", "T_node_labels.txt",
        "T_node_attributes.txt", "T_edge_labels.txt"},
       stream_graphs,
       given({{"1, 2\n3, 3", "1\n1\n2", "-1\n1", "0\n2\n1", "0.5, 1\n2, 3\n4, 5", "1\n2"}})},
      {"camels",
       {"camels_clim.txt", "basin_mean_forcing/nldas/01_lump_forcing_leap.txt",
        "usgs_streamflow/01_streamflow_qc.txt"},
       [](const fs::path& file) { data::read_camels_us(file.parent_path()); },
       given({{"gauge_id;p_mean;cover\n01;3.5;Forest\n",
               "44.8\n133\n2446575\nYear Mnth Day Hr\tP T\n2000 01 01 12\t1\t2\n2000 1 2 12 6 7\n",
               "01 2000 01 02 20.00 A\n01 2000 01 03 -999.00 M\n"}})},
      {"site_csv",
       {"01.csv", "attributes.csv"},
       [](const fs::path& file) { data::read_site_csvs(file.parent_path()); },
       given({{"date,q\n2001-01-03T00:00,1\n1 Feb 2001,-999\n20010105,\n", "id,area\n1,2\n"},
              {"date;q\n01/02/2001;0,5\n13.02.2001;2\n", "name,area\n01,NA\n"},
              {"year,month,day,q\n2000,2,29,1\n", "site,area\n01,2\n"}})},
      {"labeled_text",
       {"news.csv"},
       [](const fs::path& file) { data::read_labeled_text(file); },
       given({{"label,title,text\nSport,Rain,stops play\nTrade,Oil,is up\n"},
              {"Oil is up,1\nRain stops play,0\nBank fails,1.0\n"}})},
      {"text_reader",
       {"news.csv"},
       stream_texts,
       given({{"id,title,text\n7,Rain,stops play\n9,Oil,is up\n"}})},
      {"tokenizer_json", {"tokenizer.json", "text"}, read_vocabulary, tokenizer_seeds},
      {"vocabulary",
       {"vocab.txt", "text"},
       read_vocabulary,
       given({{"[UNK]\n[CLS]\r\n[SEP]\ncafe\n##s\n\u4E2D\n", "Caf\u00E9s [SEP]\u4E2D\u0345!"}})},
      {"idx", {"train-images-idx3-ubyte", "train-labels-idx1-ubyte"}, read_images, idx_seeds},
      {"cifar", {"data_batch_1.bin"}, read_images, given({{std::string(3073, '\1')}})},
      {"femnist", {"writers.json"}, read_images, femnist_seeds},
      {"image",
       {"image"},
       [](const fs::path& file) { data::ImageSet({file}, tensor({0})).pixels(0); },
       image_seeds},
  };
}

}  // namespace reprise::fuzz
