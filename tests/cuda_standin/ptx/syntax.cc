#include "ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "error.h"

namespace cuda_standin::ptx {
namespace {

bool IsWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

bool IsNumber(std::string_view token) {
  return !token.empty() && token[0] >= '0' && token[0] <= '9';
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { Next(); }

  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view Next() {
    SkipSpace();
    const std::string_view next = rest_.substr(0, TokenLength());
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next);
  }

  bool Accept(std::string_view token) {
    if (token_ != token) return false;
    Next();
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Unexpected();
  }

  std::string_view Word() {
    if (token_.empty() || !IsWordCharacter(token_[0])) Unexpected();
    return Next();
  }

  void SkipLine() {
    for (const int line = line_; line == line_ && !token_.empty();) Next();
  }

  [[noreturn]] void Unexpected() const {
    Reject(line_, token_.empty() ? "unexpected end" : "unexpected '" + std::string(token_) + "'");
  }

 private:
  size_t Through(std::string_view end, size_t from) const {
    const size_t at = rest_.find(end, from);
    return at == std::string_view::npos ? rest_.size() : at + end.size();
  }

  void SkipSpace() {
    while (!rest_.empty()) {
      size_t length = 1;
      if (rest_.starts_with("//")) {
        length = Through("\n", 2);
      } else if (rest_.starts_with("/*")) {
        length = Through("*/", 2);
      } else if (!std::isspace(static_cast<unsigned char>(rest_[0]))) {
        return;
      }
      line_ += std::count(rest_.begin(), rest_.begin() + length, '\n');
      rest_.remove_prefix(length);
    }
  }

  size_t TokenLength() const {
    if (rest_.starts_with('"')) return Through("\"", 1);
    if (rest_.empty() || !IsWordCharacter(rest_[0])) return 1;
    size_t length = 1;
    while (length < rest_.size()) {
      if (rest_.substr(length).starts_with("::")) {
        length += 2;
      } else if (IsWordCharacter(rest_[length]) && (rest_[0] != '.' || rest_[length] != '.')) {
        ++length;
      } else {
        break;
      }
    }
    return length;
  }

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

class Parser : Lexer {
 public:
  using Lexer::Lexer;

  Syntax Module() {
    Syntax syntax;
    Header(syntax);
    while (!peek().empty()) {
      if (SkipAnnotation() || Accept(".visible") || Accept(".weak")) continue;
      const bool is_extern = Accept(".extern");
      if (peek() == ".entry" || peek() == ".func") {
        Function function = Signature();
        if (Accept(";")) continue;
        function.body = Body();
        syntax.functions.push_back(std::move(function));
        continue;
      }
      for (Variable& variable : Declaration()) {
        variable.is_extern = is_extern;
        syntax.variables.push_back(std::move(variable));
      }
    }
    return syntax;
  }

 private:
  void Header(Syntax& syntax) {
    Expect(".version");
    const double version = std::strtod(std::string(Word()).c_str(), nullptr);
    syntax.version = static_cast<int>(version * 10 + 0.01);
    Expect(".target");
    if (!peek().starts_with("sm_")) Unexpected();
    syntax.target_is_exact = peek().ends_with('a');
    syntax.target = std::strtol(std::string(Next().substr(3)).c_str(), nullptr, 10);
    while (Accept(",")) Word();
    Expect(".address_size");
    Expect("64");
  }

  // Skips a directive that does not affect execution.
  bool SkipAnnotation() {
    if (peek() != ".loc" && peek() != ".file" && peek() != ".pragma") return false;
    SkipLine();
    return true;
  }

  uint64_t Integer() {
    const bool negated = Accept("-");
    if (!IsNumber(peek())) Unexpected();
    const int at = line();
    return LiteralBits({Operand::kNumber, Next(), negated}, {Type::kBits, 64}, at);
  }

  std::vector<uint32_t> Extents() {
    std::vector<uint32_t> extents;
    do extents.push_back(Integer());
    while (Accept(","));
    extents.resize(3, 1);
    return extents;
  }

  std::vector<Variable> Parameters() {
    std::vector<Variable> parameters;
    if (!Accept("(") || Accept(")")) return parameters;
    do parameters.push_back(Declarator(Specifiers()));
    while (Accept(","));
    Expect(")");
    return parameters;
  }

  Function Signature() {
    Function function;
    function.is_entry = Next() == ".entry";
    function.results = Parameters();
    function.name = Word();
    function.parameters = Parameters();
    while (true) {
      if (Accept(".maxntid")) {
        function.max_threads = Extents();
      } else if (Accept(".reqntid")) {
        function.required_threads = Extents();
      } else if (Accept(".minnctapersm") || Accept(".maxnreg")) {
        Integer();
      } else if (!Accept(".noreturn") && !SkipAnnotation()) {
        return function;
      }
    }
  }

  Variable Specifiers() {
    Variable variable;
    const auto space = peek().starts_with('.') ? SpaceNamed(peek().substr(1)) : std::nullopt;
    if (!space) Unexpected();
    Next();
    variable.space = *space;
    if (Accept(".align")) variable.alignment = Integer();
    const auto type = peek().starts_with('.') ? TypeNamed(peek().substr(1)) : std::nullopt;
    if (!type || !std::has_single_bit(variable.alignment)) Unexpected();
    Next();
    variable.type = *type;
    variable.alignment = std::max<uint64_t>(variable.alignment, type->bits / 8);
    if (Accept(".ptr")) {  // What follows describes the memory pointed to.
      if (peek().starts_with('.') && SpaceNamed(peek().substr(1))) Next();
      if (Accept(".align")) Integer();
    }
    return variable;
  }

  Variable Declarator(Variable variable) {
    variable.name = Word();
    if (Accept("<")) {
      variable.is_range = true;
      variable.count = Integer();
      Expect(">");
    }
    while (Accept("[")) {
      variable.count *= peek() == "]" ? 0 : Integer();
      Expect("]");
    }
    if (Accept("=")) {
      Operand initial = ParseOperand();
      variable.initial =
          initial.kind == Operand::kList ? std::move(initial.items) : std::vector<Operand>{initial};
      if (variable.count == 0) variable.count = variable.initial.size();
      if (variable.initial.size() > variable.count) Reject(line(), "too many initial values");
    }
    return variable;
  }

  std::vector<Variable> Declaration() {
    const Variable specifiers = Specifiers();
    std::vector<Variable> variables;
    do variables.push_back(Declarator(specifiers));
    while (Accept(","));
    Expect(";");
    return variables;
  }

  std::vector<Operand> Operands(std::string_view end) {
    std::vector<Operand> operands;
    if (Accept(end)) return operands;
    do operands.push_back(ParseOperand());
    while (Accept(","));
    Expect(end);
    return operands;
  }

  Operand ParseOperand() {
    if (Accept("{")) return {.kind = Operand::kList, .items = Operands("}")};
    if (Accept("(")) return {.kind = Operand::kList, .items = Operands(")")};
    const bool is_address = Accept("[");
    Operand operand;
    operand.negated = Accept("!") || Accept("-");
    operand.kind = IsNumber(peek()) ? Operand::kNumber : Operand::kName;
    operand.text = Word();
    if (Accept("+") || peek() == "-") operand.offset = static_cast<int64_t>(Integer());
    if (Accept("|")) return {.kind = Operand::kList, .items = {operand, ParseOperand()}};
    if (!is_address) return operand;
    Expect("]");
    const int64_t offset = std::exchange(operand.offset, 0);
    return {.kind = Operand::kAddress, .offset = offset, .items = {operand}};
  }

  Statement ParseStatement() {
    Statement statement{.line = line()};
    if (Accept("{")) {
      statement.kind = Statement::kOpenScope;
    } else if (Accept("}")) {
      statement.kind = Statement::kCloseScope;
    } else if (peek().starts_with('.')) {
      statement.kind = Statement::kDeclaration;
      statement.variables = Declaration();
    } else {
      if (Accept("@")) statement.guard = ParseOperand();
      statement.text = Word();
      if (Accept(":")) {
        statement.kind = Accept(".branchtargets") ? Statement::kBranchTargets : Statement::kLabel;
      }
      if (statement.kind != Statement::kLabel) statement.operands = Operands(";");
    }
    return statement;
  }

  std::vector<Statement> Body() {
    if (peek() != "{") Unexpected();
    std::vector<Statement> body;
    int depth = 0;
    do {
      if (SkipAnnotation()) continue;
      body.push_back(ParseStatement());
      depth += body.back().kind == Statement::kOpenScope;
      depth -= body.back().kind == Statement::kCloseScope;
    } while (depth > 0);
    return body;
  }
};

}  // namespace

Syntax Parse(std::string_view text) { return Parser(text).Module(); }

std::optional<Type> TypeNamed(std::string_view name) {
  if (name == "pred") return kPred;
  Type type;
  if (name.starts_with("bf")) {
    type.kind = Type::kBFloat;
    name.remove_prefix(2);
  } else {
    const size_t kind = name.empty() ? name.npos : std::string_view("busf").find(name[0]);
    if (kind == name.npos) return std::nullopt;
    type.kind = static_cast<Type::Kind>(kind);
    name.remove_prefix(1);
  }
  type.packed = name == "16x2";
  if (name == "8" && !type.is_float()) type.bits = 8;
  if (name == "16") type.bits = 16;
  if (name == "32" || type.packed) type.bits = 32;
  if (name == "64") type.bits = 64;
  return type.bits != 0 ? std::optional(type) : std::nullopt;
}

std::optional<Space> SpaceNamed(std::string_view name) {
  if (name == "reg") return Space::kRegister;
  if (name == "global" || name == "const") return Space::kGlobal;
  if (name == "shared" || name == "shared::cta") return Space::kShared;
  if (name == "local") return Space::kLocal;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::kParam;
  return std::nullopt;
}

uint64_t LiteralBits(const Operand& number, Type type, int line) {
  std::string text(number.text);
  if (number.kind != Operand::kNumber) Reject(line, "expected a number, not '" + text + "'");
  if (text.ends_with('U')) text.pop_back();
  const int form = text.size() > 2 && text[0] == '0' ? std::tolower(text[1]) : 0;
  const bool is_decimal_float = text.find('.') != std::string::npos;
  char* end = nullptr;
  uint64_t bits = 0;
  if (form == 'f' || form == 'd' || form == 'b') {
    bits = std::strtoull(text.c_str() + 2, &end, form == 'b' ? 2 : 16);
  } else if (is_decimal_float) {
    bits = std::bit_cast<uint64_t>(std::strtod(text.c_str(), &end));
  } else {
    bits = std::strtoull(text.c_str(), &end, 0);
  }
  if (*end != '\0') Reject(line, "malformed number '" + text + "'");
  if (form != 'f' && form != 'd' && !is_decimal_float) {
    if (type.kind == Type::kPredicate) return bits != 0;
    return number.negated ? -bits : bits;
  }
  if (form == 'f' && !type.wide()) return bits ^ (uint64_t{number.negated} << 31);
  if (form == 'f') bits = std::bit_cast<uint64_t, double>(std::bit_cast<float, uint32_t>(bits));
  bits ^= uint64_t{number.negated} << 63;
  if (type.wide()) return bits;
  return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
}

void Reject(int line, const std::string& message) {
  throw Error{CUDA_ERROR_INVALID_PTX, "line " + std::to_string(line) + "; error: " + message};
}

}  // namespace cuda_standin::ptx
