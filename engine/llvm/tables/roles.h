// What an opcode does beyond its flags, and how many bytes it touches in memory.
//
// LLVM is asked where it knows. The rest is listed by operation: an opcode's name without the words that
// only choose an encoding or a way of addressing. Lists match whole operations, never parts of one.
#pragma once

#include "operand_names.h"

// In a memory opcode these words choose a form. So does any word with a small letter, in every opcode.
inline const char *const MemoryFormWords =
    "ADDR64 BOTHEN D16 HI IDXEN IMM OFFEN OFFSET RTN SADDR SGPR ST SVS TFE VBUFFER";

inline const std::pair<const char *, const char *> RolesByOperation[] = {
    {"BOUNDARY", "S_SETREG_B32 S_SETREG_IMM32_B32 S_SET_GPR_IDX_IDX"},
    {"CROSS_LANE",
     "V_PERMLANE64_B32 V_PERMLANE16_VAR_B32 V_PERMLANEX16_VAR_B32 V_PERMLANE_BCAST_B32 V_PERMLANE_DOWN_B32 "
     "V_PERMLANE_UP_B32 V_PERMLANE_XOR_B32 V_PERMLANE_IDX_GEN_B32 V_MFMA_LD_SCALE_B32 "
     "DS_READ_B64_TR_B4 DS_READ_B64_TR_B8 DS_READ_B64_TR_B16 DS_READ_B96_TR_B6 "
     "DS_LOAD_TR4_B64 DS_LOAD_TR6_B96 DS_LOAD_TR8_B64 DS_LOAD_TR16_B128 "
     "GLOBAL_LOAD_TR4_B64 GLOBAL_LOAD_TR6_B96 GLOBAL_LOAD_TR_B64 GLOBAL_LOAD_TR_B128 "
     "WAVE_REDUCE_ADD_PSEUDO_I32 WAVE_REDUCE_ADD_PSEUDO_U64 WAVE_REDUCE_AND_PSEUDO_B32 "
     "WAVE_REDUCE_AND_PSEUDO_B64 WAVE_REDUCE_FADD_PSEUDO_F32 WAVE_REDUCE_FMAX_PSEUDO_F32 "
     "WAVE_REDUCE_FMIN_PSEUDO_F32 WAVE_REDUCE_FSUB_PSEUDO_F32 WAVE_REDUCE_MAX_PSEUDO_I32 "
     "WAVE_REDUCE_MAX_PSEUDO_I64 WAVE_REDUCE_MIN_PSEUDO_I32 WAVE_REDUCE_MIN_PSEUDO_I64 "
     "WAVE_REDUCE_OR_PSEUDO_B32 WAVE_REDUCE_OR_PSEUDO_B64 WAVE_REDUCE_SUB_PSEUDO_I32 "
     "WAVE_REDUCE_SUB_PSEUDO_U64 WAVE_REDUCE_UMAX_PSEUDO_U32 WAVE_REDUCE_UMAX_PSEUDO_U64 "
     "WAVE_REDUCE_UMIN_PSEUDO_U32 WAVE_REDUCE_UMIN_PSEUDO_U64 WAVE_REDUCE_XOR_PSEUDO_B32 "
     "WAVE_REDUCE_XOR_PSEUDO_B64"},
    {"WHOLE_WAVE",
     "WQM SOFT_WQM STRICT_WQM STRICT_WWM ENTER_STRICT_WQM ENTER_STRICT_WWM EXIT_STRICT_WQM EXIT_STRICT_WWM "
     "S_WQM_B32 S_WQM_B64 V_SET_INACTIVE_B32 V_SET_INACTIVE_B64 WWM_COPY "
     "SI_INIT_WHOLE_WAVE SI_WHOLE_WAVE_FUNC_SETUP "
     "SI_WHOLE_WAVE_FUNC_RETURN SI_SPILL_WWM_V32_SAVE SI_SPILL_WWM_V32_RESTORE SI_SPILL_WWM_AV32_SAVE "
     "SI_SPILL_WWM_AV32_RESTORE"},
    {"UNREPEATABLE", "S_GETPC_B64 S_GETREG_B32 SI_PS_LIVE LIFETIME_START LIFETIME_END"},
    {"READS_MASK", "V_CNDMASK_B16 V_CNDMASK_B32 V_CNDMASK_B64_PSEUDO V_ADDC_U32 V_SUBB_U32 V_SUBBREV_U32"},
    {"STARTS_INDEXING", "S_SET_GPR_IDX_ON"},
    {"ENDS_INDEXING", "S_SET_GPR_IDX_OFF"},
    {"DROPS_LANES", "SI_KILL_I1_PSEUDO SI_KILL_I1_TERMINATOR SI_DEMOTE_I1 SI_LOOP"},
    {"SAVES_EXEC",
     "S_AND_SAVEEXEC_B32 S_AND_SAVEEXEC_B64 S_OR_SAVEEXEC_B32 S_OR_SAVEEXEC_B64 S_XOR_SAVEEXEC_B32 "
     "S_XOR_SAVEEXEC_B64 S_NAND_SAVEEXEC_B32 S_NAND_SAVEEXEC_B64 S_NOR_SAVEEXEC_B32 S_NOR_SAVEEXEC_B64 "
     "S_XNOR_SAVEEXEC_B32 S_XNOR_SAVEEXEC_B64 S_ANDN1_SAVEEXEC_B32 S_ANDN1_SAVEEXEC_B64 S_ANDN2_SAVEEXEC_B32 "
     "S_ANDN2_SAVEEXEC_B64 S_ORN1_SAVEEXEC_B32 S_ORN1_SAVEEXEC_B64 S_ORN2_SAVEEXEC_B32 S_ORN2_SAVEEXEC_B64"},
    {"MOVE", "COPY S_MOV_B32 S_MOV_B64 S_MOV_B64_IMM_PSEUDO"},
    {"AND", "S_AND_B32 S_AND_B64 S_AND_SAVEEXEC_B32 S_AND_SAVEEXEC_B64"},
    {"AND_NOT", "S_ANDN2_B32 S_ANDN2_B64"},
    {"OR", "S_OR_B32 S_OR_B64 S_OR_SAVEEXEC_B32 S_OR_SAVEEXEC_B64"},
    {"XOR", "S_XOR_B32 S_XOR_B64 S_XOR_SAVEEXEC_B32 S_XOR_SAVEEXEC_B64"},
    {"SELECT", "S_CSELECT_B32 S_CSELECT_B64"},
    {"STRIDE_64",
     "DS_READ2ST64_B32 DS_READ2ST64_B64 DS_WRITE2ST64_B32 DS_WRITE2ST64_B64 DS_WRXCHG2ST64_B32 "
     "DS_WRXCHG2ST64_B64"},
};

// Accesses that are not as wide as their data operand, without the words that name the memory. A format
// takes up to 16 bytes. In a wave of 64, half the lanes fetch for a transposing load. DS_CONDXCHG32 cuts
// its address to 16 bits, so its bytes do not lie at a base and an offset.
inline const std::pair<unsigned, const char *> BytesByAccess[] = {
    {0, "CONDXCHG32_B64"},
    {1, "LOAD_UBYTE LOAD_SBYTE STORE_BYTE LOAD_U8 LOAD_I8 READ_U8 READ_I8 WRITE_B8"},
    {2, "LOAD_USHORT LOAD_SSHORT LOAD_SHORT STORE_SHORT LOAD_U16 LOAD_I16 READ_U16 READ_I16 WRITE_B16"},
    {4, "ATOMIC_CMPSWAP ATOMIC_FCMPSWAP"},
    {8, "ATOMIC_CMPSWAP_X2 ATOMIC_FCMPSWAP_X2 LOAD_TR_B64"},
    {16, "LOAD_FORMAT_X LOAD_FORMAT_XY LOAD_FORMAT_XYZ LOAD_FORMAT_XYZW STORE_FORMAT_X STORE_FORMAT_XY "
         "STORE_FORMAT_XYZ STORE_FORMAT_XYZW LOAD_TR_B128"},
};

// What an opcode's name and flags say of it. That is all there is for an opcode of another release.
class Operation {
public:
  using FlagTest = function_ref<bool(const char *)>;
  using RoleSetter = function_ref<void(const char *, bool)>;

  Operation(StringRef Name, FlagTest HasFlag) : HasFlag(HasFlag) {
    SplitString(Name, Words, "_");
    for (StringRef Word : Words)
      if (none_of(Word, isLower) && !(isMemory() && isListed(MemoryFormWords, Word)))
        OperationWords.push_back(Word);
  }

  // Calls Set with each role that follows, and whether the opcode has it.
  void roles(RoleSetter Set) const {
    std::string Name = join(OperationWords, "_");
    for (auto [Role, List] : RolesByOperation)
      Set(Role, isListed(List, Name));
    bool IsBuffer = HasFlag("MUBUF") || HasFlag("MTBUF");
    Set("LDS_DMA", HasFlag("VALU") && HasFlag("MAY_LOAD") && HasFlag("MAY_STORE"));
    Set("BUFFER_INDEX", IsBuffer && (says("IDXEN") || says("BOTHEN")));
    Set("BUFFER_OFFSET", IsBuffer && (says("OFFEN") || says("BOTHEN")));
  }

protected:
  FlagTest HasFlag;
  SmallVector<StringRef> Words, OperationWords;

  static bool isListed(StringRef List, StringRef Name) { return is_contained(split(List, ' '), Name); }
  bool says(StringRef Word) const { return is_contained(Words, Word); }

  bool isMemory() const {
    return HasFlag("DS") || HasFlag("FLAT") || HasFlag("MUBUF") || HasFlag("MTBUF") || HasFlag("SMEM");
  }
};

// One opcode of LLVM 22, with the questions that its other roles depend on.
class OpcodeFacts : Operation {
public:
  OpcodeFacts(const std::vector<Variant> &Variants, const OperandNames &Operands, unsigned Opcode,
              FlagTest HasFlag)
      : Operation(Variants.front().instructions().getName(Opcode), HasFlag), Variants(Variants),
        Operands(Operands), Info(Variants.front().instructions()), Descriptor(Info.get(Opcode)) {}

  // Calls Set with each role, and whether the opcode has it.
  void roles(RoleSetter Set) const {
    Operation::roles(Set);
    bool IsEncoded = HasFlag("VOPC") || HasFlag("VOP3") || HasFlag("SDWA");
    Set("BOUNDARY", isSchedulingBoundary());
    // MFMAs, but not the moves to and from AGPRs; and the conversions that take their scale from other lanes.
    Set("CROSS_LANE", (HasFlag("MAI") && operand("src1")) || (says("CVT") && says("SCALE")));
    Set("DROPS_LANES", HasFlag("VALU") && IsEncoded && names(Descriptor.implicit_defs(), "EXEC"));
    Set("SCALAR_BUFFER", isScalarBuffer());
  }

  // The most bytes that a lane touches at an address, if that is its operands' sum. Otherwise zero.
  unsigned accessBytes() const {
    if (!isPlainAccess())
      return 0;
    std::string Access = join(drop_begin(OperationWords, isScalarBuffer() ? 2 : 1), "_");
    for (auto [Bytes, List] : BytesByAccess)
      if (isListed(List, Access))
        return Bytes;
    for (const char *Name : {"data0", "vdata", "sdata"})
      if (unsigned Bytes = registerBytes(Name))
        return says("TFE") ? Bytes - 4 : Bytes;
    return (registerBytes("vdst") + registerBytes("sdst")) / (operand("offset1") ? 2 : 1);
  }

private:
  const std::vector<Variant> &Variants;
  const OperandNames &Operands;
  const TargetInstrInfo &Info;
  const MCInstrDesc &Descriptor;

  bool isScalarBuffer() const { return registerBytes("sbase") == 16; }

  bool names(ArrayRef<MCPhysReg> Registers, StringRef Name) const {
    return any_of(Registers, [&](MCPhysReg Reg) { return Name == Variants.front().registers().getName(Reg); });
  }

  std::optional<unsigned> operand(StringRef Name) const {
    for (unsigned Index = 0; Index < Descriptor.getNumOperands(); ++Index)
      if (auto Id = Operands.of(Descriptor.getOpcode(), Index); Id && Operands.Texts.Values[*Id] == Name)
        return Index;
    return std::nullopt;
  }

  unsigned registerBytes(StringRef Name) const {
    if (auto Index = operand(Name))
      for (const Variant &Mode : Variants)
        if (const TargetRegisterClass *Class = Mode.instructions().getRegClass(Descriptor, *Index))
          return Mode.registers().getRegSizeInBits(*Class) / 8;
    return 0;
  }

  // Others add $m0, the lane's number or the scratch base, or touch two memories.
  bool isPlainAccess() const {
    if (!isMemory() || !Descriptor.isPseudo() || !(Descriptor.mayLoad() || Descriptor.mayStore()) ||
        HasFlag("VALU"))
      return false;
    if (HasFlag("DS"))
      return operand("addr") && operand("gds");
    if (HasFlag("SMEM"))
      return operand("sbase") && Descriptor.implicit_uses().empty();
    bool AddsLane = HasFlag("FLAT_GLOBAL") && !operand("vaddr");
    return !AddsLane && !names(Descriptor.implicit_uses(), "M0");
  }

  // SCHED_BARRIER is one or not by its operand.
  bool isSchedulingBoundary() const {
    if (Info.getName(Descriptor.getOpcode()) == "SCHED_BARRIER")
      return false;
    MachineFunction &Function = Variants.front().Function;
    MachineInstr *Instruction = Function.CreateMachineInstr(Descriptor, DebugLoc());
    bool IsBoundary = Info.isSchedulingBoundary(*Instruction, nullptr, Function);
    Function.deleteMachineInstr(Instruction);
    return IsBoundary;
  }
};
