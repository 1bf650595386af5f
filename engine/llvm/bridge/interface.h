// What crosses the boundary between C++ and Rust. src/interface.rs has the same types, field for
// field, and explains them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace wavelift {

constexpr uint32_t None = UINT32_MAX;

template <typename T> struct Slice {
  const T *Start = nullptr;
  size_t Length = 0;

  Slice() = default;
  template <typename List> Slice(const List &Items) : Start(Items.data()), Length(Items.size()) {}
  const T *begin() const { return Start; }
  const T *end() const { return Start + Length; }
  const T &operator[](size_t Index) const { return Start[Index]; }
};

struct Range {
  uint32_t Start, End;
};

enum class OperandKind : uint8_t {
  Virtual,
  Physical,
  Immediate,
  Block,
  SubRegIndex,
  FrameIndex,
  Symbol,
  RegisterMask,
  Other,
  SpillSlot,
};

enum RegisterFlag : uint16_t {
  Def = 1,
  Implicit = 1 << 1,
  Dead = 1 << 2,
  Kill = 1 << 3,
  Undef = 1 << 4,
  Internal = 1 << 5,
  EarlyClobber = 1 << 6,
  Debug = 1 << 7,
  Renamable = 1 << 8,
};

struct RawOperand {
  int64_t Value;
  OperandKind Kind;
  uint16_t Detail = 0, Flags = 0, Tie = 0;
};

struct RawInstruction {
  uint32_t Opcode, Flags;
  Range Operands, Accesses;
};

struct RawRegister {
  uint32_t Number;
  uint16_t Class;
  bool IsWholeWave;
};

struct RawSuccessor {
  uint32_t Block, Weight;
};

struct RawLiveIn {
  uint64_t Lanes;
  uint16_t Register;
};

struct RawBlock {
  uint32_t Number;
  Range Instructions, Successors, LiveIns;
};

enum AccessFlag : uint8_t {
  Load = 1,
  Store = 1 << 1,
  Volatile = 1 << 2,
  Ordered = 1 << 3,
  Invariant = 1 << 4,
  Dereferenceable = 1 << 5,
};

enum class ObjectKind : uint32_t { Unknown, StackSlot, Alloca, Global, NoAliasArgument, Argument };

struct RawObject {
  ObjectKind Kind = ObjectKind::Unknown;
  uint32_t Number = 0;
};

struct RawAccess {
  int64_t Offset = 0;
  uint64_t Size = 0;
  RawObject Object;
  uint32_t AddressSpace = 0, Pointer = None, Scopes = None, NoAlias = None, Type = None;
  uint8_t Flags = 0;
};

struct RawScope {
  uint32_t Domain, Scope;
};

struct RawMemory {
  Slice<RawAccess> Accesses;
  Slice<Range> ScopeLists;
  Slice<RawScope> Scopes;
  Slice<uint32_t> TypeParents;
};

struct RawAttribute {
  Slice<char> Name, Value;
};

struct RawMask {
  Slice<uint32_t> Preserved;
  uint32_t Operand;
};

struct RawFunction {
  Slice<char> File, Name, Gpu, Features, StackPointer;
  uint32_t CallingConvention;
  Slice<RawAttribute> Attributes;
  Slice<RawBlock> Blocks;
  Slice<RawSuccessor> Successors;
  Slice<RawLiveIn> LiveIns;
  Slice<RawInstruction> Instructions;
  Slice<RawOperand> Operands;
  Slice<RawRegister> Registers;
  Slice<RawMask> Masks;
  RawMemory Memory;
  uint32_t OpaqueOperands, NextRegisterNumber, NextStackObject, LdsBytes, PreloadedSgprs, Occupancy;
  bool IsSsa, IsStrictFp, HasCalls, HasStack;
};

enum class PassKind : uint32_t { FixSgprCopies, VgprLiveRanges, Schedule, Allocate };

struct RawRequest {
  Slice<char> Statistics;
  PassKind Pass;
  uint32_t MaxWaves, DynamicLdsBytes;
  int32_t Margin;
  bool IsHighEffort, Rematerialises, Moves;
};

struct RawSpill {
  uint32_t Slot, Offset, Bytes;
  bool IsStore;
};

struct InstructionEdit {
  uint32_t Index, Opcode, Flags, LocationOf, MemoryOf;
  Range Operands;
  RawSpill Spill;
};

struct BlockEdit {
  uint32_t Index;
  Range Instructions, Successors, LiveIns;
  bool HasNewBody, HasNewEdges;
};

struct RawEdits {
  Slice<uint16_t> Classes;
  Slice<BlockEdit> Blocks;
  Slice<InstructionEdit> Instructions;
  Slice<RawOperand> Operands;
  Slice<uint32_t> Bodies, Removed, SpillSlots;
  Slice<RawSuccessor> Successors;
  Slice<RawLiveIn> LiveIns;
  uint32_t Occupancy;
  bool IsOrderFinal;
};

enum class Table : uint32_t { Opcodes, Registers, Classes, SubRegs, RegMasks };

struct RawExtent {
  uint64_t Lanes;
  uint32_t BitOffset, Bits;
};

struct RawOpcode {
  Slice<uint16_t> ImplicitDefs, ImplicitUses;
  uint32_t OperandCount, DefCount, Effects;
};

struct RawSlot {
  uint32_t Class, TiedTo;
  bool IsEarlyClobber;
};

struct RawVocabulary {
  const void *Context;
  uint32_t (*Count)(const void *Context, Table);
  void (*Name)(const void *Context, Table, uint32_t Id, Slice<char> *);
  RawExtent (*Extent)(const void *Context, Table, uint32_t Id);
  void (*Opcode)(const void *Context, uint32_t Id, RawOpcode *);
  RawSlot (*Slot)(const void *Context, uint32_t Opcode, uint32_t Index);
};

enum class Level : uint32_t { Remark, Warning, Error };

struct RawHost {
  void *Context;
  void (*Apply)(void *Context, const RawEdits *);
  void (*Report)(void *Context, Level, const char *Text, size_t Length);
};

extern "C" bool wavelift_marks_fork(Slice<char> Name);
extern "C" bool wavelift_run(const RawRequest *, const RawFunction *, const RawVocabulary *, const RawHost *);

} // namespace wavelift
