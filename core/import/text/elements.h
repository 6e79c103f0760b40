// Reads the elements of constant arrays from MLIR text.
#pragma once

#include "core/import/raw_elements.h"
#include "core/import/source_module.h"
#include "core/import/text/scanner.h"

namespace tenon::source {

// Reads one number or boolean, and returns its bits as `type` stores them. Not for complex types.
uint64_t ReadElementBits(TextScanner& in, ElementType type);

// Appends one element of any type, whose numbers `read_bits` reads.
using BitsReader = uint64_t (*)(TextScanner& in, ElementType type);
void ReadElement(TextScanner& in, ElementType type, Bytes& bytes,
                 BitsReader read_bits = ReadElementBits);

// Reads what follows "dense": <1.0>, <[[1, 2], [3, 4]]>, <"0x0000803F"> or <>.
Attribute* ReadDenseElements(TextScanner& in, Module& module, const Type& type);

// Reads a string of hexadecimal digits, "0x...", and returns the bytes that they spell.
std::string ReadHexString(TextScanner& in);

}  // namespace tenon::source
