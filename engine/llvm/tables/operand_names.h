// Finds the numbers of LLVM's private operand names from opcodes whose layouts are known.
// Every operand of a witness is spelled out, and names and numbers must pair one to one over all
// witnesses, so a layout that changes in LLVM stops the generator.
#pragma once

#include "variants.h"

#include "llvm/ADT/StringExtras.h"

inline const std::pair<const char *, const char *> Witnesses[] = {
    {"BUFFER_LOAD_DWORD_OFFEN", "vdata vaddr srsrc soffset offset cpol swz"},
    {"TBUFFER_LOAD_FORMAT_X_OFFEN", "vdata vaddr srsrc soffset offset format cpol swz"},
    {"DS_READ_B32", "vdst addr offset gds"},
    {"DS_WRITE2_B32", "addr data0 data1 offset0 offset1 gds"},
    {"DS_WRXCHG2_RTN_B32", "vdst addr data0 data1 offset0 offset1 gds"},
    {"EXP", "tgt src0 src1 src2 src3 vm compr en"},
    {"GLOBAL_ATOMIC_ADD_SADDR_RTN", "vdst vaddr vdata saddr offset cpol"},
    {"GLOBAL_LOAD_DWORD_SADDR", "vdst saddr vaddr offset cpol"},
    {"GLOBAL_LOAD_SHORT_D16", "vdst vaddr offset cpol vdst_in"},
    {"IMAGE_SAMPLE_V1_V2", "vdata vaddr srsrc ssamp dmask unorm cpol r128 tfe lwe da d16"},
    {"IMAGE_SAMPLE_V1_V2_gfx12", "vdata vaddr0 vaddr1 rsrc samp dmask dim unorm cpol r128 a16 tfe lwe d16"},
    {"IMAGE_LOAD_V1_V2_gfx12", "vdata vaddr0 vaddr1 rsrc dmask dim cpol r128 a16 tfe d16"},
    {"IMAGE_SAMPLE_C_D_CL_O_V1_V12_nsa_gfx10",
     "vdata vaddr0 vaddr1 vaddr2 vaddr3 vaddr4 vaddr5 vaddr6 vaddr7 vaddr8 vaddr9 vaddr10 vaddr11 "
     "srsrc ssamp dmask dim unorm cpol r128 a16 tfe lwe d16"},
    {"SI_INDIRECT_DST_V1", "vdst src idx offset val"},
    {"SI_SPILL_S32_SAVE", "data addr"},
    {"S_LOAD_DWORD_SGPR_IMM", "sdst sbase soffset offset cpol"},
    {"S_STORE_DWORD_IMM", "sdata sbase offset cpol"},
    {"S_MOVK_I32", "sdst simm16"},
    {"S_NOP", "simm16"},
    {"V_ADD_CO_U32_e64", "vdst sdst src0 src1 clamp"},
    {"V_ADD_F32_sdwa",
     "vdst src0_modifiers src0 src1_modifiers src1 clamp omod dst_sel dst_unused src0_sel src1_sel"},
    {"V_BITOP3_B32_e64", "vdst src0 src1 src2 bitop3"},
    {"V_CVT_SR_FP8_F32_gfx12_e64", "vdst src0_modifiers src0 src1_modifiers src1 vdst_in byte_sel"},
    {"V_FMAMK_F32", "vdst src0 imm src1"},
    {"V_FMA_F16_gfx9_e64",
     "vdst src0_modifiers src0 src1_modifiers src1 src2_modifiers src2 clamp omod op_sel"},
    {"V_PK_FMA_F16",
     "vdst src0_modifiers src0 src1_modifiers src1 src2_modifiers src2 clamp op_sel op_sel_hi neg_lo neg_hi"},
    {"V_MFMA_F32_32X32X1F32_e64", "vdst src0 src1 src2 cbsz abid blgp"},
    {"V_MFMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_e64",
     "vdst src0 src1 src2 cbsz blgp scale_src0 scale_src1 src0_modifiers src1_modifiers"},
    {"V_MOV_B32_dpp", "vdst old src0 dpp_ctrl row_mask bank_mask bound_ctrl"},
};

class OperandNames {
public:
  Interner<std::string> Texts;

  explicit OperandNames(const MCInstrInfo &Info) {
    StringMap<unsigned> Opcodes;
    for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode)
      Opcodes[Info.getName(Opcode)] = Opcode;
    for (auto [Witness, Layout] : Witnesses) {
      SmallVector<StringRef> Words;
      SplitString(Layout, Words);
      if (!Opcodes.count(Witness) || Info.get(Opcodes[Witness]).getNumOperands() != Words.size())
        fail(Twine(Witness) + " no longer has the operands " + Layout);
      for (unsigned Index = 0; Index < Words.size(); ++Index)
        if (!learn(AMDGPU::getOperandIdxName(Opcodes[Witness], Index), Words[Index].str()))
          fail("operand " + Words[Index] + " of " + Witness + " is ambiguous");
    }
  }

  // The index in Texts of an operand's name, if it is one of ours.
  std::optional<unsigned> of(unsigned Opcode, unsigned Index) const {
    auto Found = Ids.find(AMDGPU::getOperandIdxName(Opcode, Index));
    return Found == Ids.end() ? std::nullopt : std::optional(Found->second);
  }

private:
  std::map<AMDGPU::OpName, unsigned> Ids;

  bool learn(AMDGPU::OpName Number, const std::string &Text) {
    AMDGPU::OpName Unnamed = AMDGPU::getOperandIdxName(TargetOpcode::COPY, 0);
    unsigned Id = Texts(Text);
    return Number != Unnamed && Ids.try_emplace(Number, Id).first->second == Id &&
           Ids.size() == Texts.Values.size();
  }
};
