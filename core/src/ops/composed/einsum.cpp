// einsum as batched matrix products. Of several operands, it first contracts the pair whose result
// is smallest.
#include "reprise/core/ops/einsum.h"

#include <algorithm>
#include <string>
#include <utility>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/matmul.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/core/ops/view.h"

namespace reprise {
namespace {

/// A character for each axis. Those of "..." are digits, counted from the last of them.
using Labels = std::string;

bool has_label(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

/// The labels, once each, that are among `others`, or that are not.
Labels labels_in(const Labels& labels, const Labels& others, bool is_among = true) {
  Labels found;
  for (const char label : labels) {
    if (has_label(others, label) == is_among && !has_label(found, label)) found += label;
  }
  return found;
}

struct Term {
  Tensor x;
  Labels labels;

  /// With these axes, which are all that it has.
  Tensor in_order(const Labels& order) const {
    Dims axes;
    for (const char label : order) axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    return permute(x, axes);
  }

  /// Summed over the labels that are not `needed`.
  Term reduced_to(const Labels& needed) const {
    Dims axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!has_label(needed, labels[axis])) axes.push_back(axis);
    }
    return axes.empty() ? *this : Term{sum(x, axes), labels_in(labels, needed)};
  }
};

class Contraction {
 public:
  Contraction(std::string_view equation, const std::vector<Tensor>& operands)
      : equation_(equation) {
    std::string text(equation);
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const std::string inputs = text.substr(0, arrow) + ',';
    if (std::ranges::count(inputs, ',') != std::ssize(operands)) {
      refuse(fmt::format("there are {} operands", operands.size()));
    }
    Labels all;
    for (std::size_t start = 0; const Tensor& x : operands) {
      detail::require_defined("einsum", x);
      const std::string given = inputs.substr(start, inputs.find(',', start) - start);
      start += given.size() + 1;
      terms_.push_back({x, spelled_out(given, x.rank() - static_cast<int>(given.size()) + 3)});
      note_sizes(terms_.back());
      all += terms_.back().labels;
    }
    const auto broadcast = static_cast<int>(labels_in(all, "01234567").size());
    std::ranges::sort(all);
    std::string implied = "...";
    for (const char label : all) {
      if (label > '9' && std::ranges::count(all, label) == 1) implied += label;
    }
    result_ = spelled_out(arrow == std::string::npos ? implied : text.substr(arrow + 2), broadcast);
    if (labels_in(result_, all) != result_) {
      refuse("each letter of the result must occur there once, and in an operand");
    }
    for (Term& term : terms_) term = simplified(std::move(term));
  }

  Tensor run() {
    while (terms_.size() > 1) {
      std::pair<std::size_t, std::size_t> best{0, 1};
      for (std::size_t i = 0; i < terms_.size(); ++i) {
        for (std::size_t j = i + 1; j < terms_.size(); ++j) {
          if (size_of_pair(i, j) < size_of_pair(best.first, best.second)) best = {i, j};
        }
      }
      const auto [i, j] = best;
      terms_[i] = contract(terms_[i], terms_[j], needed_beside(i, j));
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(j));
    }
    return terms_[0].reduced_to(result_).in_order(result_);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    detail::fail("einsum: the equation \"{}\" does not fit: {}.", equation_, cause);
  }

  Labels spelled_out(std::string given, int broadcast) const {
    const std::size_t dots = given.find("...");
    if (dots != std::string::npos) given.erase(dots, 3);
    for (const char c : given) {
      const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
      if (!is_letter) refuse("an operand has only letters, and \"...\" at most once");
    }
    for (int i = 0; i < broadcast && dots != std::string::npos; ++i) {
      given.insert(dots, 1, static_cast<char>('0' + i));
    }
    return given;
  }

  void note_sizes(const Term& term) {
    if (std::ssize(term.labels) != term.x.rank()) {
      refuse(fmt::format("operand {} has shape {}", terms_.size() - 1, term.x.shape()));
    }
    for (int axis = 0; axis < term.x.rank(); ++axis) {
      const char label = term.labels[axis];
      std::int64_t& size = sizes_[label];
      const std::int64_t own = term.x.size(axis);
      const bool repeats = std::cmp_less(term.labels.find(label), axis);
      if (repeats ? own != term.x.shape()[static_cast<std::int64_t>(term.labels.find(label))]
                  : size != 1 && own != 1 && own != size) {
        refuse(fmt::format("{} stands for both {} and {}",
                           label > '9' ? std::string(1, label) : "...", size, own));
      }
      if (own != 1) size = own;
    }
  }

  /// Without repeated labels, and without the axes that broadcast.
  Term simplified(Term term) const {
    for (int axis = term.x.rank() - 1; axis >= 0; --axis) {
      const char label = term.labels[axis];
      const std::int64_t size = term.x.size(axis);
      const auto first = static_cast<int>(term.labels.find(label));
      if (size != sizes_[label]) {
        term.x = squeeze(term.x, axis);
      } else if (first < axis) {
        Dims order;
        for (int other = 0; other < term.x.rank(); ++other) {
          if (other != axis) order.push_back(other);
        }
        order.insert(first, axis);
        term.x = slice(flatten(permute(term.x, order), first, first + 1), first, 0, kEnd, size + 1);
      } else {
        continue;
      }
      term.labels.erase(axis, 1);
    }
    return term;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  Labels needed_beside(std::size_t i, std::size_t j) const {
    Labels needed = result_;
    for (std::size_t k = 0; k < terms_.size(); ++k)
      needed += k == i || k == j ? "" : terms_[k].labels;
    return needed;
  }

  double size_of_pair(std::size_t i, std::size_t j) const {
    double size = 1;
    for (const char label : labels_in(terms_[i].labels + terms_[j].labels, needed_beside(i, j))) {
      size *= static_cast<double>(sizes_[label]);
    }
    return size;
  }

  Term contract(const Term& first, const Term& second, const Labels& needed) const {
    const Term a = first.reduced_to(needed + second.labels);
    const Term b = second.reduced_to(needed + first.labels);
    const Labels shared = labels_in(a.labels, b.labels);
    const Labels batch = labels_in(shared, needed), summed = labels_in(shared, needed, false);
    const Labels rows = labels_in(a.labels, shared, false),
                 columns = labels_in(b.labels, shared, false);
    const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
      return reshape(
          term.in_order(batch + down + across),
          {shape_of(batch).product(), shape_of(down).product(), shape_of(across).product()});
    };
    const Tensor left = matrices(a, rows, summed), right = matrices(b, summed, columns);
    const Tensor y = summed.empty() ? left * right
                     : is_floating(left.dtype()) && is_floating(right.dtype())
                         ? matmul(left, right)
                         : sum(unsqueeze(left, 3) * unsqueeze(right, 1), 2);
    return {reshape(y, shape_of(batch + rows + columns)), batch + rows + columns};
  }

  std::string_view equation_;
  std::vector<Term> terms_;
  Labels result_;
  std::vector<std::int64_t> sizes_ = std::vector<std::int64_t>(128, 1);  // By label.
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  return Contraction(equation, operands).run();
}

}  // namespace reprise
