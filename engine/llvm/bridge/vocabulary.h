// The host's names and descriptions for its ids. A fork of LLVM numbers them in its own way.
#pragma once

#include "interface.h"

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

namespace wavelift {
using namespace llvm;

// An instruction's flags cross as they are.
static_assert(MachineInstr::BundledPred == 1 << 2 && MachineInstr::BundledSucc == 1 << 3 &&
              MachineInstr::NoFPExcept == 1 << 14 && MachineInstr::NoConvergent == 1 << 17);

class Vocabulary {
public:
  explicit Vocabulary(const TargetSubtargetInfo &Subtarget)
      : Opcodes(*Subtarget.getInstrInfo()), Registers(*Subtarget.getRegisterInfo()) {}

  RawVocabulary view() const {
    return {this,
            [](const void *Self, Table Kind) { return of(Self).count(Kind); },
            [](const void *Self, Table Kind, uint32_t Id, Slice<char> *Name) {
              *Name = of(Self).name(Kind, Id);
            },
            [](const void *Self, Table Kind, uint32_t Id) { return of(Self).extent(Kind, Id); },
            [](const void *Self, uint32_t Id, RawOpcode *Facts) { *Facts = of(Self).opcode(Id); },
            [](const void *Self, uint32_t Id, uint32_t Index) { return of(Self).slot(Id, Index); }};
  }

private:
  static const Vocabulary &of(const void *Self) { return *static_cast<const Vocabulary *>(Self); }

  uint32_t count(Table Kind) const {
    switch (Kind) {
    case Table::Opcodes:
      return Opcodes.getNumOpcodes();
    case Table::Registers:
      return Registers.getNumRegs();
    case Table::Classes:
      return Registers.getNumRegClasses();
    case Table::SubRegs:
      return Registers.getNumSubRegIndices();
    case Table::RegMasks:
      return Registers.getRegMaskNames().size();
    }
    return 0;
  }

  StringRef name(Table Kind, uint32_t Id) const {
    if (Id >= count(Kind))
      return {};
    switch (Kind) {
    case Table::Opcodes:
      return Opcodes.getName(Id);
    case Table::Registers:
      return Registers.getName(Id);
    case Table::Classes:
      return Registers.getRegClassName(Registers.getRegClass(Id));
    case Table::SubRegs:
      return Id ? Registers.getSubRegIndexName(Id) : "";
    case Table::RegMasks:
      return Registers.getRegMaskNames()[Id];
    }
    return {};
  }

  RawExtent extent(Table Kind, uint32_t Id) const {
    if (Kind == Table::SubRegs)
      return {Registers.getSubRegIndexLaneMask(Id).getAsInteger(), Registers.getSubRegIdxOffset(Id),
              Registers.getSubRegIdxSize(Id)};
    const TargetRegisterClass &Class = *Registers.getRegClass(Id);
    return {Class.getLaneMask().getAsInteger(), 0, uint32_t(Registers.getRegSizeInBits(Class))};
  }

  RawOpcode opcode(uint32_t Id) const {
    const MCInstrDesc &Facts = Opcodes.get(Id);
    uint32_t Effects = 0, Bit = 0;
    // In the order of `EFFECTS` in src/dictionary.rs.
    for (MCID::Flag Flag : {MCID::Terminator, MCID::Branch, MCID::Return, MCID::Call, MCID::MayLoad,
                            MCID::MayStore, MCID::UnmodeledSideEffects, MCID::MayRaiseFPException,
                            MCID::Convergent, MCID::NotDuplicable, MCID::Variadic})
      Effects |= uint32_t(Facts.getFlags() >> Flag & 1) << Bit++;
    return {Facts.implicit_defs(), Facts.implicit_uses(), Facts.getNumOperands(), Facts.getNumDefs(), Effects};
  }

  RawSlot slot(uint32_t Id, uint32_t Index) const {
    const MCInstrDesc &Facts = Opcodes.get(Id);
    const TargetRegisterClass *Class = Opcodes.getRegClass(Facts, Index);
    return {Class ? Class->getID() : None, uint32_t(Facts.getOperandConstraint(Index, MCOI::TIED_TO)),
            Facts.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0};
  }

  const TargetInstrInfo &Opcodes;
  const TargetRegisterInfo &Registers;
};

} // namespace wavelift
