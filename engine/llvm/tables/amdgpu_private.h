// Functions of LLVM's AMDGPU back end whose headers are not installed. They link from the static
// libraries once declared. Each class here starts with the public base class that it is cast from.
#pragma once

#include <cstdint>
#include <optional>

namespace llvm {
class MachineInstr;
class MCSubtargetInfo;
class TargetRegisterClass;

class SIInstrInfo {
public:
  int pseudoToMCOpcode(int Opcode) const;
  unsigned getVALUOp(const MachineInstr &) const;
};

class SIRegisterInfo {
public:
  static const TargetRegisterClass *getSGPRClassForBitWidth(unsigned);
  const TargetRegisterClass *getVGPRClassForBitWidth(unsigned) const;
  const TargetRegisterClass *getAGPRClassForBitWidth(unsigned) const;
  const TargetRegisterClass *getVectorSuperClassForBitWidth(unsigned) const;
};

class GCNSubtarget {
public:
  unsigned getConstantBusLimit(unsigned Opcode) const;
  unsigned getOccupancyWithNumSGPRs(unsigned) const;
};

namespace AMDGPU {
enum class OpName : uint8_t;
OpName getOperandIdxName(uint16_t Opcode, int16_t Index);

int getVOPe64(uint16_t);
int getVOPe32(uint16_t);
int getCommuteRev(uint16_t);
int getCommuteOrig(uint16_t);
int getMFMASrcCVDstAGPROp(uint16_t);
int getGlobalVaddrOp(uint16_t);
int getFlatScratchInstSVfromSS(uint16_t);

namespace IsaInfo {
using Subtarget = const MCSubtargetInfo *;
unsigned getWavefrontSize(Subtarget);
unsigned getMaxWavesPerEU(Subtarget);
unsigned getEUsPerCU(Subtarget);
unsigned getLocalMemorySize(Subtarget);
unsigned getMaxFlatWorkGroupSize(Subtarget);
unsigned getMaxWorkGroupsPerCU(Subtarget, unsigned WorkGroupSize);
unsigned getMinNumSGPRs(Subtarget, unsigned Waves);
unsigned getMaxNumSGPRs(Subtarget, unsigned Waves, bool Addressable);
unsigned getNumExtraSGPRs(Subtarget, bool Vcc, bool FlatScratch, bool Xnack);
unsigned getMinNumVGPRs(Subtarget, unsigned Waves, unsigned DynamicBlock);
unsigned getMaxNumVGPRs(Subtarget, unsigned Waves, unsigned DynamicBlock);
unsigned getTotalNumVGPRs(Subtarget);
unsigned getAddressableNumArchVGPRs(Subtarget);
unsigned getVGPRAllocGranule(Subtarget, unsigned DynamicBlock, std::optional<bool> Wave32);
unsigned getArchVGPRAllocGranule();
} // namespace IsaInfo
} // namespace AMDGPU
} // namespace llvm
