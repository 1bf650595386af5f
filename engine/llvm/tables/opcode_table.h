// The opcodes of all releases, before they are written. LLVM 22's come first.
#pragma once

#include "releases.h"

struct OperandShape {
  uint64_t Type;
  // Among the texts of OperandNames.
  std::optional<unsigned> Name;
  uint64_t ClassRow;
  int TiedTo;
  bool IsEarlyClobber;

  bool operator<(const OperandShape &Other) const {
    return std::tie(Type, Name, ClassRow, TiedTo, IsEarlyClobber) <
           std::tie(Other.Type, Other.Name, Other.ClassRow, Other.TiedTo, Other.IsEarlyClobber);
  }
};

// What is the same on all GPUs.
struct Shape {
  uint64_t Flags = 0;
  unsigned DefCount = 0;
  std::vector<OperandShape> Operands;
  Row ImplicitDefs, ImplicitUses;
  uint64_t Roles = 0;
  unsigned AccessBytes = 0;

  auto fields() const { return std::tie(Flags, DefCount, Operands, ImplicitDefs, ImplicitUses, Roles, AccessBytes); }
  bool operator<(const Shape &Other) const { return fields() < Other.fields(); }
};

struct OpcodeEntry {
  std::string Name;
  Shape Form;
  uint64_t Behaviour;
  uint64_t Releases = releasesSince(OwnRelease);
};

struct OpcodeTable {
  std::vector<OpcodeEntry> Entries;
  size_t OwnCount = 0;
  Interner<std::string> FlagNames, RoleNames;
  // An operand's class on each variant.
  Interner<Row> ClassRows;
  // On each variant: latency, matrix cycles, whether it is supported, constant bus limit, vector form.
  Interner<std::vector<Row>> Behaviours;

  bool has(const Shape &Form, const char *Flag) const { return Form.Flags >> FlagNames.Ids.at(Flag) & 1; }
};
