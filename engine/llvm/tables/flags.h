// The flags of opcodes, by the names that the tables give them. They are the same in LLVM 19 to 22.
#pragma once

#include "llvm/MC/MCInstrDesc.h"

#include <vector>

using namespace llvm;

inline const std::pair<const char *, MCID::Flag> DescriptorFlags[] = {
    {"TERMINATOR", MCID::Terminator}, {"BRANCH", MCID::Branch}, {"INDIRECT_BRANCH", MCID::IndirectBranch},
    {"BARRIER", MCID::Barrier}, {"RETURN", MCID::Return}, {"CALL", MCID::Call},
    {"MAY_LOAD", MCID::MayLoad}, {"MAY_STORE", MCID::MayStore}, {"SIDE_EFFECTS", MCID::UnmodeledSideEffects},
    {"MAY_RAISE_FP_EXCEPTION", MCID::MayRaiseFPException}, {"CONVERGENT", MCID::Convergent},
    {"REMATERIALIZABLE", MCID::Rematerializable}, {"COMMUTABLE", MCID::Commutable},
    {"MOVE_IMMEDIATE", MCID::MoveImm}, {"VARIADIC", MCID::Variadic}, {"META", MCID::Meta},
    {"NOT_DUPLICABLE", MCID::NotDuplicable}, {"GENERIC", MCID::PreISelOpcode}, {"COMPARE", MCID::Compare},
    {"CHEAP_AS_MOVE", MCID::CheapAsAMove},
};

// Bit positions in TSFlags, which are private. The tests of the Rust side check each on known opcodes.
inline const std::pair<const char *, std::vector<unsigned>> TargetFlags[] = {
    {"SALU", {0}}, {"VALU", {1}}, {"SOP1", {2}}, {"SOP2", {3}}, {"SOPC", {4}}, {"SOPK", {5}}, {"SOPP", {6}},
    {"VOP1", {7}}, {"VOP2", {8}}, {"VOPC", {9}}, {"VOP3", {10}}, {"VOP3P", {12}}, {"VINTRP", {13}},
    {"SDWA", {14}}, {"DPP", {15}}, {"TRANS", {16}}, {"MUBUF", {17}}, {"MTBUF", {18}}, {"SMEM", {19}},
    {"IMAGE", {20, 21, 22}}, {"EXPORT", {23}}, {"FLAT", {24}}, {"DS", {25}}, {"SPILL", {26}},
    {"LDS_DIRECT", {28}}, {"VINTERP", {29}}, {"WQM", {35}}, {"DISABLE_WQM", {36}}, {"PACKED", {49}},
    {"FLAT_GLOBAL", {51}}, {"MAI", {54}}, {"DOT", {55}}, {"FLAT_SCRATCH", {56}}, {"ATOMIC", {57, 58}},
    {"ATOMIC_RETURN", {58}}, {"WMMA", {59, 63}}, {"TIED_SOURCE_NOT_READ", {60}}, {"NEVER_UNIFORM", {61}},
    {"GWS", {62}},
};

// Calls Set with each of these flags, and whether the opcode has it.
template <typename Setter> void describeFlags(const MCInstrDesc &Descriptor, Setter Set) {
  for (auto [Name, Bit] : DescriptorFlags)
    Set(Name, Descriptor.getFlags() >> Bit & 1);
  for (const auto &[Name, Bits] : TargetFlags)
    for (unsigned Bit : Bits)
      Set(Name, Descriptor.TSFlags >> Bit & 1);
}
