// write_report FILE: trains for a few steps, with names that look like markup, and saves the
// profile.
#include <iostream>
#include <limits>

#include "reprise/core/core.h"

int main(int argc, char** argv) try {
  using namespace reprise;
  if (argc != 2) throw Error("usage: write_report FILE");
  const Tensor x = track(randn({64, 64}));
  const Profiler profiler;
  for (int i = 0; i < 12; ++i) {
    Profiler::record("loss <img src=x onerror=\"document.title='run'\">",
                     i == 4 ? std::numeric_limits<double>::infinity() : 1.0 / (i + 1));
    const Profiler::Step step;
    const Profiler::Scope scope("</script><marquee>&amp;");
    static_cast<void>(backward(sum(matmul(x, x))));
  }
  profiler.save(argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
