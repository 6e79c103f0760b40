#pragma once

#include <string>
#include <vector>

#include "c_api/tenon.h"
#include "core/ir/program.h"

namespace tenon {

// A copy of a program's signature, and the C structs that point into it.
class SignatureView {
 public:
  // `source` is the signature as read, if `program` has been partitioned since.
  explicit SignatureView(const Program& program, const Signature* source = nullptr);
  SignatureView(const SignatureView&) = delete;
  SignatureView& operator=(const SignatureView&) = delete;

  const Signature& ports() const { return signature_; }
  const std::vector<Port>& parameters() const { return signature_.parameters; }
  const std::vector<Port>& results() const { return signature_.results; }
  const TenonSignature* view() const { return &view_; }

 private:
  std::string name_;
  Signature signature_;
  std::vector<TenonPort> ports_;  // Parameters, then results.
  std::vector<const TenonPort*> port_pointers_;
  TenonSignature view_;
};

}  // namespace tenon
