#include <reprise/core/dlpack.h>
#include <reprise/core/eigen.h>
#include <reprise/core/extension.h>
#include <reprise/reprise.h>

#include <iostream>

int main() try {
  using namespace reprise;
  Eigen::Matrix2f matrix = Eigen::Matrix2f::Identity();
  const Tensor x = from_dlpack(to_dlpack(wrap(matrix)));
  std::cout << "shared " << (device_pointer(x) == matrix.data()) << '\n';

  const Tensor tripled = x * 3;
  std::cout << "trace " << eigen_map(tripled).trace() << '\n';

  const data::Tokenizer tokenizer({"[UNK]", "[CLS]", "[SEP]", "cafe"});
  std::cout << "token " << tokenizer.encode("Café")[1] << '\n';

  reshape(x, {3});
} catch (const reprise::Error& error) {  // By its type, from another library.
  std::cout << "caught " << error.what() << '\n';
}
