// An unpickler that builds plain data and executes nothing.
#include "reprise/core/detail/pickle.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "reprise/core/detail/input_file.h"

namespace reprise::detail {
namespace {

using Kind = PickleValue::Kind;

constexpr std::uint64_t kNewestProtocol = 5;

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  long4 = 0x8B,
  short_binunicode = 0x8C,
  binunicode8 = 0x8D,
  binbytes8 = 0x8E,
  empty_set = 0x8F,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
  readonly_buffer = 0x98,
};

/// The first bytes, for a message: in quotes, with what cannot be printed escaped.
std::string start_of(std::string_view bytes) {
  std::string text;
  for (const char c : bytes.substr(0, 60)) {
    const bool is_printable = c >= ' ' && c <= '~';
    text +=
        is_printable ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<std::uint8_t>(c));
  }
  return fmt::format("\"{}\"", text);
}

}  // namespace

/// Pickle's stack machine.
class Pickle::Parser {
 public:
  explicit Parser(Pickle& pickle) : pickle_(pickle), rest_(pickle.bytes_) {}

  void parse() {
    if (!rest_.starts_with(static_cast<char>(Opcode::proto))) {
      pickle_.fail("expected a pickle of protocol 2 to {}, found {}.", kNewestProtocol,
                   rest_.empty() ? "an empty file" : start_of(rest_));
    }
    while (pickle_.root_ == nullptr) {
      offset_ = pickle_.bytes_.size() - rest_.size();
      apply(static_cast<Opcode>(take_unsigned(1)));
      if (std::max({pickle_.values_.size(), stack_.size(), marks_.size(), memo_.size()}) >
          kMaxValues) {
        damaged(fmt::format("it holds more than the limit of {} values", kMaxValues));
      }
    }
    pickle_.length_ = pickle_.bytes_.size() - rest_.size();
  }

 private:
  void apply(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto: return check_protocol(take_unsigned(1));
      case Opcode::stop: pickle_.root_ = pop(); return;
      case Opcode::frame: take(8); return;
      case Opcode::readonly_buffer: return;
      case Opcode::mark: return marks_.push_back(stack_.size());
      case Opcode::pop: pop(); return;
      case Opcode::pop_mark: return stack_.resize(pop_mark());

      case Opcode::none: return push({});
      case Opcode::newfalse: return push_integer(0);
      case Opcode::newtrue: return push_integer(1);
      case Opcode::binint1: return push_integer(static_cast<std::int64_t>(take_unsigned(1)));
      case Opcode::binint2: return push_integer(static_cast<std::int64_t>(take_unsigned(2)));
      case Opcode::binint: return push_integer(take_signed(4));
      case Opcode::long1: return push_long(take_unsigned(1));
      case Opcode::long4: return push_long(take_unsigned(4));
      case Opcode::binfloat: return push({.kind = Kind::real, .real = take_big_endian_double()});

      case Opcode::short_binstring:
      case Opcode::short_binbytes: return push_text(Kind::bytes, 1);
      case Opcode::binstring:
      case Opcode::binbytes: return push_text(Kind::bytes, 4);
      case Opcode::bytearray8:
      case Opcode::binbytes8: return push_text(Kind::bytes, 8);
      case Opcode::short_binunicode: return push_text(Kind::string, 1);
      case Opcode::binunicode: return push_text(Kind::string, 4);
      case Opcode::binunicode8: return push_text(Kind::string, 8);

      case Opcode::empty_tuple:
      case Opcode::empty_list:
      case Opcode::empty_set: return push({.kind = Kind::sequence});
      case Opcode::empty_dict: return push({.kind = Kind::dict});
      case Opcode::tuple1: return push_sequence(below_top(1));
      case Opcode::tuple2: return push_sequence(below_top(2));
      case Opcode::tuple3: return push_sequence(below_top(3));
      case Opcode::frozenset:
      case Opcode::tuple: return push_sequence(pop_mark());
      case Opcode::append: return add_items(Kind::sequence, below_top(1));
      case Opcode::additems:
      case Opcode::appends: return add_items(Kind::sequence, pop_mark());
      case Opcode::setitem: return add_items(Kind::dict, below_top(2));
      case Opcode::setitems: return add_items(Kind::dict, pop_mark());

      case Opcode::binput: return remember(take_unsigned(1));
      case Opcode::long_binput: return remember(take_unsigned(4));
      case Opcode::memoize: return remember(memo_.size());
      case Opcode::binget: return recall(take_unsigned(1));
      case Opcode::long_binget: return recall(take_unsigned(4));

      case Opcode::global: return push_global_from_lines();
      case Opcode::stack_global: return push_global_from_stack();
      case Opcode::newobj_ex: return push_object_with_keywords();
      case Opcode::newobj:
      case Opcode::reduce: return push_object();
      case Opcode::build: return set_state();
      case Opcode::binpersid: return push({.kind = Kind::persistent, .arguments = pop()});
    }
    damaged(fmt::format("opcode 0x{:02x} is not supported", static_cast<unsigned>(opcode)));
  }

  [[noreturn]] void damaged(std::string_view cause) const {
    pickle_.fail("cannot read the pickle at byte {}: {}.", offset_, cause);
  }

  void check_protocol(std::uint64_t protocol) const {
    if (protocol > kNewestProtocol) damaged(fmt::format("protocol {} is not supported", protocol));
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) damaged("the file is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return line;
  }

  std::uint64_t take_unsigned(std::size_t count) { return little_endian(take(count)); }

  std::int64_t take_signed(std::size_t count) {
    if (count == 0) return 0;
    const std::size_t unused_bits = 64 - 8 * count;
    return static_cast<std::int64_t>(take_unsigned(count) << unused_bits) >> unused_bits;
  }

  double take_big_endian_double() {
    std::uint64_t bits = 0;
    for (const char byte : take(8)) bits = bits << 8 | static_cast<unsigned char>(byte);
    return std::bit_cast<double>(bits);
  }

  /// The position of the lowest of the top `count` values. They must lie above the last mark.
  std::size_t below_top(std::size_t count) const {
    const std::size_t floor = marks_.empty() ? 0 : marks_.back();
    if (stack_.size() - floor < count) damaged("a value is missing");
    return stack_.size() - count;
  }

  PickleValue* top() const { return stack_[below_top(1)]; }

  PickleValue* pop() {
    PickleValue* value = top();
    stack_.pop_back();
    return value;
  }

  std::size_t pop_mark() {
    if (marks_.empty()) damaged("a mark is missing");
    const std::size_t position = marks_.back();
    marks_.pop_back();
    return position;
  }

  std::vector<const PickleValue*> pop_from(std::size_t position) {
    const std::span popped = std::span(stack_).subspan(position);
    std::vector<const PickleValue*> items(popped.begin(), popped.end());
    stack_.resize(position);
    return items;
  }

  void push(PickleValue value) {
    stack_.push_back(&pickle_.values_.emplace_back(std::move(value)));
  }

  void push_integer(std::int64_t value) { push({.kind = Kind::integer, .integer = value}); }

  /// An integer beyond 64 bits, as in the state of a random generator, is an object without a
  /// value.
  void push_long(std::size_t bytes) {
    if (bytes <= 8) return push_integer(take_signed(bytes));
    take(bytes);
    push({.kind = Kind::sequence});
    push({.kind = Kind::object, .text = "int", .arguments = pop()});
  }

  void push_text(Kind kind, std::size_t length_bytes) {
    push({.kind = kind, .text = take(take_unsigned(length_bytes))});
  }

  void push_sequence(std::size_t position) {
    push({.kind = Kind::sequence, .items = pop_from(position)});
  }

  /// Objects take items too: defaultdict and OrderedDict are filled so.
  void add_items(Kind kind, std::size_t position) {
    const std::vector<const PickleValue*> items = pop_from(position);
    PickleValue& target = *top();
    if (target.kind != kind && target.kind != Kind::object) damaged("items have no container");
    if (kind == Kind::dict && items.size() % 2 != 0) damaged("a key has no value");
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void remember(std::uint64_t key) { memo_[key] = top(); }

  void recall(std::uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged("it refers to a value that was never stored");
    stack_.push_back(found->second);
  }

  void push_global_from_lines() {
    take_line();  // The module.
    push({.kind = Kind::global, .text = take_line()});
  }

  void push_global_from_stack() {
    const PickleValue* name = pop();
    if (!name->is_text() || !pop()->is_text()) damaged("a name is not a string");
    push({.kind = Kind::global, .text = name->text});
  }

  void push_object() {
    const PickleValue* arguments = pop();
    const PickleValue* callable = pop();
    if (arguments->kind != Kind::sequence) damaged("the arguments of a call are not a tuple");
    const std::string_view name = callable->kind == Kind::global ? callable->text : "";
    push({.kind = Kind::object, .text = name, .arguments = arguments});
  }

  /// The object's two arguments are the tuple of positional ones and the dict of keywords.
  void push_object_with_keywords() {
    const PickleValue* keywords = pop();
    const PickleValue* arguments = pop();
    if (arguments->kind != Kind::sequence) damaged("the arguments of a call are not a tuple");
    push({.kind = Kind::sequence, .items = {arguments, keywords}});
    push_object();
  }

  void set_state() {
    const PickleValue* state = pop();
    if (top()->kind != Kind::object) damaged("a state has no object");
    top()->state = state;
  }

  Pickle& pickle_;
  std::string_view rest_;
  std::size_t offset_ = 0;  // Of the current opcode.
  std::vector<PickleValue*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, PickleValue*> memo_;
};

const PickleValue* PickleValue::find(std::string_view key) const {
  if (!is_dict()) return nullptr;
  for (std::size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i]->is_text() && items[i]->text == key) return items[i + 1];
  }
  return nullptr;
}

Pickle::Pickle(std::string bytes, std::string name)
    : bytes_(std::move(bytes)), name_(std::move(name)) {
  Parser(*this).parse();
}

std::span<const PickleValue* const> Pickle::sequence(const PickleValue* value, std::size_t count,
                                                     std::string_view what) const {
  if (value == nullptr || value->kind != Kind::sequence || value->items.size() < count) {
    fail("{} is missing or damaged.", what);
  }
  return value->items;
}

}  // namespace reprise::detail
