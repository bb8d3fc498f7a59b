// The table of PruneFL's settings for each network.
#include "architecture.h"

namespace examples::sparse_cnn {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all{
      {.name = "conv2",
       .make = conv2,
       .channels = 1,
       .side = 28,
       .classes = 62,
       .loss = Loss::one_hot_bce,
       .lr = 0.25,
       .fixed_seconds = 1.25,
       .microseconds_per_weight = {7.099, 0.1927, 0.1782}},
      {.name = "conv4",
       .make = conv4,
       .channels = 3,
       .side = 84,
       .classes = 2,
       .loss = Loss::cross_entropy,
       .lr = 0.001,
       .fixed_seconds = 1.60,
       .microseconds_per_weight = {60.78, 17.59, 3.774, 0}},
      {.name = "vgg11",
       .make = vgg11,
       .channels = 3,
       .side = 32,
       .classes = 10,
       .loss = Loss::one_hot_bce,
       .lr = 0.1,
       .stair_rounds = 1,
       .augmentation = Augmentation::padded_crop,
       .mean = {0.4914f, 0.4822f, 0.4465f},
       .stddev = {0.2023f, 0.1994f, 0.2010f},
       .fixed_seconds = 17.37,
       .microseconds_per_weight = {8.955, 2.495, 2.781, 1.024, 1.278, 1.844, 0.8066, 0.5145, 0.2430,
                                   0}},
      {.name = "resnet18",
       .make = resnet18,
       .channels = 3,
       .side = 168,
       .classes = 100,
       .loss = Loss::cross_entropy,
       .lr = 0.05,
       .stair_rounds = 1000,
       .augmentation = Augmentation::resized_crop,
       .mean = {0.485f, 0.456f, 0.406f},
       .stddev = {0.229f, 0.224f, 0.225f},
       .never_pruned = {"conv1", "layer2.0.downsample", "layer3.0.downsample",
                        "layer4.0.downsample"},
       .fixed_seconds = 14.56,
       .microseconds_per_weight = {2.341, 10.02, 10.56, 4.238, 5.671, 2.123, 2.329, 0.6735, 6.625,
                                   0.5137, 0.1974, 0.03703, 0.9911, 1.497, 0.7477, 0.8723, 6.128}}};
  return all;
}

}  // namespace examples::sparse_cnn
