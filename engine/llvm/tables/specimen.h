// What LLVM says of an opcode on one GPU.
#pragma once

#include "operand_names.h"
#include "registers.h"

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"

// An instruction with plausible operands, alone in a block, for the questions that LLVM answers
// only about instructions. Sources are immediates where they may be, and VGPRs where any class goes.
class Specimen {
public:
  Specimen(const Variant &Mode, unsigned Opcode, const OperandNames &Operands)
      : Mode(Mode), Descriptor(Mode.instructions().get(Opcode)), Model(Mode.Model) {
    if (Mode.Function.empty())
      Mode.Function.push_back(Mode.Function.CreateMachineBasicBlock());
    Builder = BuildMI(&Mode.Function.front(), DebugLoc(), Descriptor);
    bool Varies = Model.getMCSchedModel()->getSchedClassDesc(Descriptor.getSchedClass())->isVariant();
    if (Varies || isScalar())
      for (unsigned Index = 0; Index < Descriptor.getNumOperands(); ++Index)
        addOperand(Index, Operands);
  }
  ~Specimen() { Builder->eraseFromParent(); }

  // The times of bundles and inline assembly depend on their contents.
  unsigned latency() const {
    if (Builder->isBundle() || Builder->isInlineAsm())
      return Builder->isInlineAsm();
    return Model.computeInstrLatency(Builder.getInstr());
  }

  // Double-precision MFMAs hold the vector unit in LLVM's model, not the XDL unit.
  unsigned matrixCycles() const {
    const MCSchedClassDesc *Class = Model.resolveSchedClass(Builder.getInstr());
    if (!Class->isValid())
      return 0;
    bool IsMfma = Mode.instructions().getName(Descriptor.getOpcode()).starts_with("V_MFMA");
    unsigned Cycles = 0;
    for (auto &Use : make_range(Model.getWriteProcResBegin(Class), Model.getWriteProcResEnd(Class)))
      if (IsMfma || StringRef(Model.getProcResource(Use.ProcResourceIdx)->Name) == "HWXDL")
        Cycles = std::max<unsigned>(Cycles, Use.ReleaseAtCycle);
    return Cycles;
  }

  bool isEncodable() const { return si().pseudoToMCOpcode(Descriptor.getOpcode()) != -1; }

  uint64_t vectorForm() const {
    unsigned Opcode = isScalar() ? si().getVALUOp(*Builder.getInstr()) : Absent;
    return Opcode < Mode.instructions().getNumOpcodes() ? Opcode : Absent;
  }

private:
  const Variant &Mode;
  const MCInstrDesc &Descriptor;
  const TargetSchedModel &Model;
  MachineInstrBuilder Builder;

  const SIInstrInfo &si() const { return reinterpret_cast<const SIInstrInfo &>(Mode.instructions()); }
  // The V_S_ transcendentals run on the vector unit, but read and write SGPRs.
  bool isScalar() const {
    return Descriptor.TSFlags & 1 || Mode.instructions().getName(Descriptor.getOpcode()).starts_with("V_S_");
  }

  void addOperand(unsigned Index, const OperandNames &Operands) {
    bool IsDef = Index < Descriptor.getNumDefs();
    if (IsDef || Builder->isCopy() || Descriptor.operands()[Index].OperandType == MCOI::OPERAND_REGISTER ||
        Descriptor.getOperandConstraint(Index, MCOI::TIED_TO) >= 0) {
      const TargetRegisterClass *Class = Mode.instructions().getRegClass(Descriptor, Index);
      Class = Class ? Class : &classNamed(Mode.registers(), "VGPR_32");
      Builder.addReg(Mode.Function.getRegInfo().createVirtualRegister(Class), getDefRegState(IsDef));
      return;
    }
    auto Name = Operands.of(Descriptor.getOpcode(), Index);
    StringRef Text = Name ? StringRef(Operands.Texts.Values[*Name]) : "";
    Builder.addImm(Text == "cbsz" ? matrixFormat(1) : Text == "blgp" ? matrixFormat(2) : 0);
  }

  // The time of an F8F6F4 MFMA depends on immediates that give each source's format, and the
  // source's width shows which it is: 0 is FP8, 2 is FP6 and 4 is FP4.
  unsigned matrixFormat(unsigned Source) const {
    const TargetRegisterClass *Class = Mode.instructions().getRegClass(Descriptor, Source);
    return (256 - Mode.registers().getRegSizeInBits(*Class)) / 32;
  }
};
