// Opcodes. What is the same on all GPUs is a "shape", which many opcodes share. What differs is a
// row with an entry per variant, also shared.
#pragma once

#include "operand_names.h"
#include "registers.h"
#include "roles.h"

#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"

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

inline const std::pair<const char *, int (*)(uint16_t)> Relations[] = {
    {"vop3", AMDGPU::getVOPe64}, {"vop32", AMDGPU::getVOPe32},
    {"reversed", AMDGPU::getCommuteRev}, {"original", AMDGPU::getCommuteOrig},
    {"global_vaddr", AMDGPU::getGlobalVaddrOp}, {"global_saddr", AMDGPU::getGlobalSaddrOp},
    {"scratch_vaddr", AMDGPU::getFlatScratchInstSVfromSS}, {"early_clobber", AMDGPU::getMFMAEarlyClobberOp},
};

// An instruction with plausible operands, alone in a block, for the questions that LLVM answers
// only about instructions. Sources are immediates where they may be, and VGPRs where any class goes.
class Specimen {
public:
  Specimen(const Variant &Mode, unsigned Opcode, const OperandNames &Operands)
      : Mode(Mode), Descriptor(Mode.instructions().get(Opcode)) {
    if (Mode.Function.empty())
      Mode.Function.push_back(Mode.Function.CreateMachineBasicBlock());
    Builder = BuildMI(&Mode.Function.front(), DebugLoc(), Descriptor);
    Model.init(&Mode.subtarget());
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
  MachineInstrBuilder Builder;
  TargetSchedModel Model;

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

class OpcodeWriter {
public:
  OpcodeWriter(TableFile &File, const std::vector<Variant> &Variants)
      : File(File), Variants(Variants), Info(Variants.front().instructions()), Operands(Info) {}

  void write() {
    Names Texts;
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode) {
      Texts.push_back(Info.getName(Opcode).str());
      File.push("opcode.shape", 2, shape(Info.get(Opcode)));
      File.push("opcode.behaviour", 2, behaviour(Opcode));
    }
    File.names("opcode", Texts);
    File.names("flag", FlagNames.Values);
    File.names("role", RoleNames.Values);
    File.names("operand_name", Operands.Texts.Values);
    writeShapes();
    writeRelations();
    File.matrix("layout.index", 1, Layouts.Values);
    File.matrix("class_row.class", 2, ClassRows.Values);
    for (const std::vector<Row> &PerVariant : Behaviours.Values)
      for (const Row &Facts : PerVariant) {
        File.push("behaviour.latency", 2, Facts[0]);
        File.push("behaviour.matrix_cycles", 1, Facts[1]);
        File.push("behaviour.supported", 1, Facts[2]);
        File.push("behaviour.constant_bus", 1, Facts[3]);
        File.push("behaviour.valu_form", 2, Facts[4]);
      }
  }

private:
  // Flags, definition count, layout of named operands, operands, implicit definitions, implicit uses,
  // roles, bytes accessed.
  using Shape = std::tuple<uint64_t, unsigned, uint64_t, Row, Row, Row, uint64_t, unsigned>;
  static constexpr uint64_t NoIndex = 0xff;

  TableFile &File;
  const std::vector<Variant> &Variants;
  const TargetInstrInfo &Info;
  OperandNames Operands;
  Interner<std::string> FlagNames, RoleNames;
  Interner<Shape> Shapes;
  Interner<Row> Layouts, ClassRows;
  Interner<std::vector<Row>> Behaviours;

  uint64_t flags(const MCInstrDesc &Descriptor) {
    uint64_t Flags = 0;
    auto Set = [&](const char *Name, bool Value) {
      if (FlagNames(Name) >= 64)
        fail("the opcode flags no longer fit one word");
      Flags |= uint64_t(Value) << FlagNames(Name);
    };
    for (auto [Name, Bit] : DescriptorFlags)
      Set(Name, Descriptor.getFlags() >> Bit & 1);
    for (const auto &[Name, Bits] : TargetFlags)
      for (unsigned Bit : Bits)
        Set(Name, Descriptor.TSFlags >> Bit & 1);
    Set("GENERIC", Info.getName(Descriptor.getOpcode()).starts_with("G_"));
    MachineFunction &Function = Variants.front().Function;
    MachineInstr *Instruction = Function.CreateMachineInstr(Descriptor, DebugLoc());
    Set("DEBUG", Instruction->isDebugInstr());
    Set("LABEL", Instruction->isPosition());
    Function.deleteMachineInstr(Instruction);
    return Flags;
  }

  // From the lowest byte: type, tied operand, early clobber, padding, then two bytes of class row.
  uint64_t operand(const MCInstrDesc &Descriptor, unsigned Index) {
    Row Classes;
    for (const Variant &Mode : Variants)
      Classes.push_back(classId(Mode.instructions().getRegClass(Descriptor, Index)));
    uint64_t Tied = NoIndex;
    for (unsigned Use = 0; Use < Descriptor.getNumOperands(); ++Use) {
      int Def = Descriptor.getOperandConstraint(Use, MCOI::TIED_TO);
      if (Def >= 0 && (Use == Index || unsigned(Def) == Index))
        Tied = Use == Index ? Def : Use;
    }
    uint64_t EarlyClobber = Descriptor.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0;
    return Descriptor.operands()[Index].OperandType | Tied << 8 | EarlyClobber << 16 |
           ClassRows(Classes) << 32;
  }

  uint64_t shape(const MCInstrDesc &Descriptor) {
    Row Layout(Operands.Texts.Values.size(), NoIndex), Explicit;
    for (unsigned Index = 0; Index < Descriptor.getNumOperands(); ++Index) {
      Explicit.push_back(operand(Descriptor, Index));
      if (auto Name = Operands.of(Descriptor.getOpcode(), Index))
        Layout[*Name] = Index;
    }
    auto ToRow = [](ArrayRef<MCPhysReg> Registers) { return Row(Registers.begin(), Registers.end()); };
    uint64_t Flags = flags(Descriptor), Roles = 0;
    auto HasFlag = [&](const char *Name) -> bool { return Flags >> FlagNames.Ids.at(Name) & 1; };
    OpcodeFacts Facts(Variants, Operands, Descriptor.getOpcode(), HasFlag);
    Facts.roles([&](const char *Name, bool Value) { Roles |= uint64_t(Value) << RoleNames(Name); });
    return Shapes({Flags, Descriptor.getNumDefs(), Layouts(Layout), Explicit,
                   ToRow(Descriptor.implicit_defs()), ToRow(Descriptor.implicit_uses()), Roles,
                   Facts.accessBytes()});
  }

  uint64_t behaviour(unsigned Opcode) {
    std::vector<Row> PerVariant;
    for (const Variant &Mode : Variants) {
      Specimen Instruction(Mode, Opcode, Operands);
      PerVariant.push_back({Instruction.latency(), Instruction.matrixCycles(), Instruction.isEncodable(),
                            Mode.gcn().getConstantBusLimit(Opcode), Instruction.vectorForm()});
    }
    return Behaviours(PerVariant);
  }

  void writeShapes() {
    std::vector<Row> AllOperands, AllDefs, AllUses;
    for (const auto &[Flags, DefCount, Layout, Explicit, Defs, Uses, Roles, Bytes] : Shapes.Values) {
      File.push("shape.flags", 8, Flags);
      File.push("shape.roles", 4, Roles);
      File.push("shape.access_bytes", 1, Bytes);
      File.push("shape.def_count", 1, DefCount);
      File.push("shape.layout", 2, Layout);
      AllOperands.push_back(Explicit);
      AllDefs.push_back(Defs);
      AllUses.push_back(Uses);
    }
    File.lists("shape.operands", 8, AllOperands);
    File.lists("shape.implicit_defs", 2, AllDefs);
    File.lists("shape.implicit_uses", 2, AllUses);
  }

  void writeRelations() {
    for (auto [Name, Related] : Relations) {
      SparseRow Pairs;
      for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
        if (unsigned Other = Related(Opcode); Other < Info.getNumOpcodes())
          Pairs[Opcode] = Other;
      File.maps(std::string("form.") + Name, {Pairs});
    }
  }
};
