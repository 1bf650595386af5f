// Opcodes. What is the same on all GPUs is a "shape", which many opcodes share. What differs is a
// row with an entry per variant, also shared.
#pragma once

#include "flags.h"
#include "other_opcodes.h"
#include "specimen.h"

// LLVM has the mapping only the other way round.
inline int vgprAccumulatorForm(uint16_t Opcode) {
  static const std::map<int, int> Inverse = [] {
    std::map<int, int> Pairs;
    for (unsigned From = 0; From <= UINT16_MAX; ++From)
      if (int To = AMDGPU::getMFMASrcCVDstAGPROp(From); To != int(From))
        Pairs[To] = From;
    return Pairs;
  }();
  auto Found = Inverse.find(Opcode);
  return Found == Inverse.end() ? -1 : Found->second;
}

inline const std::pair<const char *, int (*)(uint16_t)> Relations[] = {
    {"vop3", AMDGPU::getVOPe64}, {"vop32", AMDGPU::getVOPe32},
    {"reversed", AMDGPU::getCommuteRev}, {"original", AMDGPU::getCommuteOrig},
    {"global_vaddr", AMDGPU::getGlobalVaddrOp},
    {"scratch_vaddr", AMDGPU::getFlatScratchInstSVfromSS},
    {"agpr_accumulator", AMDGPU::getMFMASrcCVDstAGPROp},
    {"vgpr_accumulator", vgprAccumulatorForm},
};

class OpcodeWriter {
public:
  OpcodeWriter(TableFile &File, const std::vector<Variant> &Variants)
      : File(File), Variants(Variants), Info(Variants.front().instructions()), Operands(Info) {}

  void write(const std::vector<Release> &Releases) {
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
      Table.Entries.push_back({Info.getName(Opcode).str(), shape(Info.get(Opcode)), behaviour(Opcode)});
    Table.OwnCount = Table.Entries.size();
    for (const Release &Other : Releases)
      OtherOpcodes(Table, Variants, Operands, Other).merge();
    writeEntries();
    File.names("flag", Table.FlagNames.Values);
    File.names("role", Table.RoleNames.Values);
    File.names("operand_name", Operands.Texts.Values);
    writeShapes();
    writeRelations();
    File.matrix("class_row.class", 2, Table.ClassRows.Values);
    for (const std::vector<Row> &PerVariant : Table.Behaviours.Values)
      for (const Row &Facts : PerVariant) {
        File.push("behaviour.latency", 2, Facts[0]);
        File.push("behaviour.matrix_cycles", 1, Facts[1]);
        File.push("behaviour.supported", 1, Facts[2]);
        File.push("behaviour.constant_bus", 1, Facts[3]);
        File.push("behaviour.valu_form", 2, Facts[4]);
      }
  }

private:
  static constexpr uint64_t NoIndex = 0xff;

  TableFile &File;
  const std::vector<Variant> &Variants;
  const TargetInstrInfo &Info;
  OperandNames Operands;
  OpcodeTable Table;
  Interner<Shape> Shapes;

  uint64_t flags(const MCInstrDesc &Descriptor) {
    uint64_t Flags = 0;
    auto Set = [&](const char *Name, bool Value) {
      if (Table.FlagNames(Name) >= 64)
        fail("the opcode flags no longer fit one word");
      Flags |= uint64_t(Value) << Table.FlagNames(Name);
    };
    describeFlags(Descriptor, Set);
    Set("GENERIC", Info.getName(Descriptor.getOpcode()).starts_with("G_"));
    MachineFunction &Function = Variants.front().Function;
    MachineInstr *Instruction = Function.CreateMachineInstr(Descriptor, DebugLoc());
    Set("DEBUG", Instruction->isDebugInstr());
    Set("LABEL", Instruction->isPosition());
    Function.deleteMachineInstr(Instruction);
    return Flags;
  }

  OperandShape operand(const MCInstrDesc &Descriptor, unsigned Index) {
    Row Classes;
    for (const Variant &Mode : Variants)
      Classes.push_back(classId(Mode.instructions().getRegClass(Descriptor, Index)));
    return {Descriptor.operands()[Index].OperandType, Operands.of(Descriptor.getOpcode(), Index),
            Table.ClassRows(Classes), Descriptor.getOperandConstraint(Index, MCOI::TIED_TO),
            Descriptor.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0};
  }

  Shape shape(const MCInstrDesc &Descriptor) {
    auto ToRow = [](ArrayRef<MCPhysReg> Registers) { return Row(Registers.begin(), Registers.end()); };
    Shape Found{flags(Descriptor), Descriptor.getNumDefs(), {}, ToRow(Descriptor.implicit_defs()),
                ToRow(Descriptor.implicit_uses())};
    for (unsigned Index = 0; Index < Descriptor.getNumOperands(); ++Index)
      Found.Operands.push_back(operand(Descriptor, Index));
    auto HasFlag = [&](const char *Name) { return Table.has(Found, Name); };
    OpcodeFacts Facts(Variants, Operands, Descriptor.getOpcode(), HasFlag);
    Facts.roles([&](const char *Name, bool Value) { Found.Roles |= uint64_t(Value) << Table.RoleNames(Name); });
    Found.AccessBytes = Facts.accessBytes();
    return Found;
  }

  uint64_t behaviour(unsigned Opcode) {
    std::vector<Row> PerVariant;
    for (const Variant &Mode : Variants) {
      Specimen Instruction(Mode, Opcode, Operands);
      PerVariant.push_back({Instruction.latency(), Instruction.matrixCycles(), Instruction.isEncodable(),
                            Mode.gcn().getConstantBusLimit(Opcode), Instruction.vectorForm()});
    }
    return Table.Behaviours(PerVariant);
  }

  // Entries of one name form a chain, which starts at the one that the name finds.
  void writeEntries() {
    Names Texts;
    StringMap<uint64_t> Last;
    SparseRow Next;
    for (const OpcodeEntry &Entry : Table.Entries) {
      if (auto [Known, IsNew] = Last.try_emplace(Entry.Name, Texts.size()); !IsNew)
        Next[std::exchange(Known->second, Texts.size())] = Texts.size();
      Texts.push_back(Entry.Name);
      File.push("opcode.shape", 2, Shapes(Entry.Form));
      File.push("opcode.behaviour", 2, Entry.Behaviour);
      File.push("opcode.releases", 1, Entry.Releases);
    }
    File.names("opcode", Texts);
    File.maps("form.next_layout", {Next});
  }

  // From the lowest byte: type, tied operand, early clobber, padding, then two bytes of class row.
  static uint64_t pack(const Shape &Form, unsigned Index) {
    const OperandShape &Operand = Form.Operands[Index];
    uint64_t Tied = Operand.TiedTo >= 0 ? Operand.TiedTo : NoIndex;
    for (unsigned Use = 0; Use < Form.Operands.size(); ++Use)
      if (Form.Operands[Use].TiedTo == int(Index))
        Tied = Use;
    return Operand.Type | Tied << 8 | uint64_t(Operand.IsEarlyClobber) << 16 | Operand.ClassRow << 32;
  }

  void writeShapes() {
    Interner<Row> Layouts;
    std::vector<Row> AllOperands, AllDefs, AllUses;
    for (const Shape &Form : Shapes.Values) {
      Row Layout(Operands.Texts.Values.size(), NoIndex), &Packed = AllOperands.emplace_back();
      for (unsigned Index = 0; Index < Form.Operands.size(); ++Index) {
        Packed.push_back(pack(Form, Index));
        if (auto Name = Form.Operands[Index].Name)
          Layout[*Name] = Index;
      }
      File.push("shape.flags", 8, Form.Flags);
      File.push("shape.roles", 4, Form.Roles);
      File.push("shape.access_bytes", 1, Form.AccessBytes);
      File.push("shape.def_count", 1, Form.DefCount);
      File.push("shape.layout", 2, Layouts(Layout));
      AllDefs.push_back(Form.ImplicitDefs);
      AllUses.push_back(Form.ImplicitUses);
    }
    File.matrix("layout.index", 1, Layouts.Values);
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
