// Making the engine's edits in a machine function. An instruction that has not changed is only moved.
#pragma once

#include "export.h"

#include "llvm/CodeGen/TargetInstrInfo.h"

namespace wavelift {

class Editor {
public:
  Editor(MachineFunction &Machine, Originals &Sources, const RawEdits &Edits)
      : Machine(Machine), Sources(Sources), Edits(Edits) {}

  // Returns whether the code has changed.
  bool apply() {
    bool HasChanged = setClasses() || Edits.Instructions.Length;
    addSpillSlots();
    layOutBlocks();
    for (const InstructionEdit &Edit : Edits.Instructions)
      rewrite(Edit);
    for (const BlockEdit &Edit : Edits.Blocks) {
      if (Edit.HasNewBody)
        setBody(*Sources.Blocks[Edit.Index], Edit);
      if (Edit.HasNewEdges)
        setEdges(*Sources.Blocks[Edit.Index], Edit);
      HasChanged |= Edit.HasNewBody || Edit.HasNewEdges;
    }
    for (uint32_t Index : Edits.Removed)
      Sources.Instructions[Index]->eraseFromParent();
    if (Edits.Occupancy != None)
      setOccupancy(Machine, Edits.Occupancy);
    return HasChanged;
  }

private:
  template <typename T> static ArrayRef<T> part(Slice<T> Items, Range Part) {
    return {Items.Start + Part.Start, Items.Start + Part.End};
  }

  bool setClasses() {
    MachineRegisterInfo &Registers = Machine.getRegInfo();
    bool HasChanged = false;
    for (size_t Index = 0; Index < Edits.Classes.Length; ++Index) {
      const TargetRegisterClass *Class = Registers.getTargetRegisterInfo()->getRegClass(Edits.Classes[Index]);
      if (Index == Sources.Registers.size())
        Sources.Registers.push_back(Registers.createVirtualRegister(Class));
      HasChanged |= Registers.getRegClass(Sources.Registers[Index]) != Class;
      Registers.setRegClass(Sources.Registers[Index], Class);
    }
    return HasChanged;
  }

  // AMDGPU's record is not told that VGPRs were spilled, and MIR does not say so either. llc would take
  // that as leave to move these slots into AGPRs, which the allocator has weighed already.
  void addSpillSlots() {
    for (uint32_t Bytes : Edits.SpillSlots)
      SpillSlots.push_back(Machine.getFrameInfo().CreateSpillStackObject(Bytes, SlotAlignment));
  }

  MachineMemOperand *describe(const RawSpill &Spill) const {
    auto Place = MachinePointerInfo::getFixedStack(Machine, SpillSlots[Spill.Slot], Spill.Offset);
    auto Direction = Spill.IsStore ? MachineMemOperand::MOStore : MachineMemOperand::MOLoad;
    return Machine.getMachineMemOperand(Place, Direction, LLT::scalar(8 * Spill.Bytes), SlotAlignment);
  }

  void layOutBlocks() {
    Sources.Blocks.resize(Edits.Blocks.Length);
    MachineBasicBlock *Previous = nullptr;
    for (const BlockEdit &Edit : Edits.Blocks) {
      MachineBasicBlock *&Block = Sources.Blocks[Edit.Index];
      if (!Block)
        Machine.push_back(Block = Machine.CreateMachineBasicBlock());
      if (Previous && Previous->getNextNode() != Block)
        Block->moveAfter(Previous);
      Previous = Block;
    }
  }

  void rewrite(const InstructionEdit &Edit) {
    const MCInstrDesc &Description = Machine.getSubtarget().getInstrInfo()->get(Edit.Opcode);
    if (Edit.Index == Sources.Instructions.size())
      Sources.Instructions.push_back(Machine.CreateMachineInstr(Description, {}, /*NoImplicit=*/true));
    MachineInstr &Instruction = *Sources.Instructions[Edit.Index];
    while (unsigned Count = Instruction.getNumOperands())
      Instruction.removeOperand(Count - 1);
    Instruction.setDesc(Description);
    Instruction.setFlags(Edit.Flags);
    setOperands(Instruction, part(Edits.Operands, Edit.Operands));
    if (Edit.LocationOf != None) {
      const MachineInstr &Model = *Sources.Instructions[Edit.LocationOf];
      Instruction.setDebugLoc(Model.getDebugLoc());
      Instruction.setPCSections(Machine, Model.getPCSections());
      Instruction.setMMRAMetadata(Machine, Model.getMMRAMetadata());
    }
    if (Edit.MemoryOf != None)
      Instruction.cloneMemRefs(Machine, *Sources.Instructions[Edit.MemoryOf]);
    if (Edit.Spill.Slot != None)
      Instruction.addMemOperand(Machine, describe(Edit.Spill));
    if (Instruction.isPHI())
      Machine.getProperties().resetNoPHIs();
  }

  void setOperands(MachineInstr &Instruction, ArrayRef<RawOperand> Operands) {
    for (const RawOperand &Operand : Operands)
      Instruction.addOperand(Machine, make(Operand));
    // LLVM has made the ties that the opcode asks for.
    for (auto [Index, Operand] : enumerate(Operands))
      if (Operand.Tie && !Instruction.getOperand(Index).isTied())
        Instruction.tieOperands(Operand.Tie - 1, Index);
  }

  MachineOperand make(const RawOperand &Operand) const {
    auto MakeRegister = [&, Flags = Operand.Flags](Register Reg) {
      return MachineOperand::CreateReg(Reg, Flags & Def, Flags & Implicit, Flags & Kill, Flags & Dead,
                                       Flags & Undef, Flags & EarlyClobber, Operand.Detail, Flags & Debug,
                                       Flags & Internal, Flags & Renamable);
    };
    switch (Operand.Kind) {
    case OperandKind::Virtual:
      return MakeRegister(Sources.Registers[Operand.Value]);
    case OperandKind::Physical:
      return MakeRegister(Operand.Value);
    case OperandKind::Immediate:
    case OperandKind::SubRegIndex:
      return MachineOperand::CreateImm(Operand.Value);
    case OperandKind::Block:
      return MachineOperand::CreateMBB(Sources.Blocks[Operand.Value]);
    case OperandKind::SpillSlot:
      return MachineOperand::CreateFI(SpillSlots[Operand.Value]);
    default:
      return Sources.Opaque[Operand.Value];
    }
  }

  // Each instruction goes to the end. What stays in front of them is taken by another block, or removed.
  void setBody(MachineBasicBlock &Block, const BlockEdit &Edit) {
    for (uint32_t Index : part(Edits.Bodies, Edit.Instructions)) {
      MachineInstr *Instruction = Sources.Instructions[Index];
      if (!Instruction->getParent())
        Block.push_back(Instruction);
      else if (!Instruction->isBundledWithPred())
        Block.splice(Block.end(), Instruction->getParent(), Instruction);
    }
  }

  void setEdges(MachineBasicBlock &Block, const BlockEdit &Edit) {
    while (!Block.succ_empty())
      Block.removeSuccessor(std::prev(Block.succ_end()));
    for (const RawSuccessor &Edge : part(Edits.Successors, Edit.Successors))
      Block.addSuccessor(Sources.Blocks[Edge.Block], Edge.Weight == None
                                                         ? BranchProbability::getUnknown()
                                                         : BranchProbability::getRaw(Edge.Weight));
    Block.clearLiveIns();
    for (const RawLiveIn &Live : part(Edits.LiveIns, Edit.LiveIns))
      Block.addLiveIn(Live.Register, LaneBitmask(Live.Lanes));
  }

  static constexpr Align SlotAlignment = Align::Constant<4>();

  MachineFunction &Machine;
  Originals &Sources;
  const RawEdits &Edits;
  // The frame index of each new slot.
  std::vector<int> SpillSlots;
};

} // namespace wavelift
