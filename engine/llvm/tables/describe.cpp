// Describes the opcodes, classes and registers of LLVM 19, 20 or 21, in the form that releases.h reads.
// Run it through ./regenerate.
#include "flags.h"

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

static_assert(19 <= LLVM_VERSION_MAJOR && LLVM_VERSION_MAJOR <= 21, "the private declarations are those of these");

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTarget();
extern "C" void LLVMInitializeAMDGPUTargetMC();

namespace llvm::AMDGPU {
#if LLVM_VERSION_MAJOR == 21
enum class OpName;
using TripleArgument = Triple;
#else
using OpName = uint16_t;
using TripleArgument = StringRef;
#endif
int16_t getNamedOperandIdx(uint16_t Opcode, OpName);
} // namespace llvm::AMDGPU

// How many names there are is private. An opcode that has names has one for each operand, so the search ends in time.
static std::string operandName(unsigned Opcode, int Index, unsigned OperandCount) {
  for (unsigned Name = 0, Found = 0; Name < 255 && Found < OperandCount; ++Name) {
    int Named = AMDGPU::getNamedOperandIdx(Opcode, AMDGPU::OpName(Name));
    if (Named == Index)
      return std::to_string(Name);
    Found += Named >= 0;
  }
  return "-";
}

static void describeOpcode(const MCInstrDesc &Descriptor, StringRef Name, const TargetRegisterInfo &Registers) {
  outs() << "opcode " << Name << " | " << Descriptor.getNumDefs() << " |";
  describeFlags(Descriptor, [](const char *Flag, bool Value) { outs() << (Value ? " " : "") << (Value ? Flag : ""); });
  outs() << " |";
  for (auto [Index, Operand] : enumerate(Descriptor.operands())) {
    outs() << ' ' << unsigned(Operand.OperandType) << '/'
           << operandName(Descriptor.getOpcode(), Index, Descriptor.getNumOperands()) << '/';
    if (Operand.RegClass >= 0 && !Operand.isLookupPtrRegClass()) {
      const TargetRegisterClass *Class = Registers.getRegClass(Operand.RegClass);
      outs() << StringRef(Registers.getRegClassName(Class)).lower() << '/' << Registers.getRegSizeInBits(*Class);
    } else {
      outs() << "-/-";
    }
    outs() << '/' << Descriptor.getOperandConstraint(Index, MCOI::TIED_TO) << '/'
           << (Descriptor.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0);
  }
  for (ArrayRef<MCPhysReg> List : {Descriptor.implicit_defs(), Descriptor.implicit_uses()}) {
    outs() << " |";
    for (MCPhysReg Reg : List)
      outs() << ' ' << StringRef(Registers.getName(Reg)).lower();
  }
  outs() << '\n';
}

static void describeRegisters(const TargetRegisterInfo &Info) {
  auto ClassName = [&](const TargetRegisterClass *Class) { return StringRef(Info.getRegClassName(Class)).lower(); };
  for (const TargetRegisterClass *Class : make_filter_range(Info.regclasses(), std::mem_fn(&TargetRegisterClass::isAllocatable))) {
    outs() << "class " << ClassName(Class) << " |";
    // LLVM numbers a class before its subclasses.
    for (const TargetRegisterClass *Larger : reverse(Info.regclasses()))
      if (Larger->hasSubClass(Class) && Info.getRegSizeInBits(*Larger) == Info.getRegSizeInBits(*Class))
        outs() << ' ' << ClassName(Larger);
    outs() << '\n';
  }
  for (unsigned Reg = 1; Reg < Info.getNumRegs(); ++Reg) {
    // The numbered registers and their tuples have only grown in number.
    if (StringRef(Info.getName(Reg)).drop_front().starts_with("GPR"))
      continue;
    outs() << "register " << StringRef(Info.getName(Reg)).lower() << " |";
    for (MCPhysReg Larger : Info.superregs(Reg))
      outs() << ' ' << StringRef(Info.getName(Larger)).lower();
    outs() << '\n';
  }
}

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();

  std::string Error;
  AMDGPU::TripleArgument Amdgcn("amdgcn-amd-amdhsa");
  std::unique_ptr<TargetMachine> Machine(
      TargetRegistry::lookupTarget(Amdgcn, Error)->createTargetMachine(Amdgcn, "gfx900", "", {}, std::nullopt));
  LLVMContext Context;
  Module Functions("description", Context);
  auto *Type = FunctionType::get(Type::getVoidTy(Context), false);
  const TargetSubtargetInfo &Subtarget =
      *Machine->getSubtargetImpl(*Function::Create(Type, Function::ExternalLinkage, "", Functions));

  outs() << "release " << LLVM_VERSION_MAJOR << '\n';
  const TargetInstrInfo &Info = *Subtarget.getInstrInfo();
  for (unsigned Opcode = 0; Opcode < Info.getNumOpcodes(); ++Opcode) {
    // MIR has pseudos, and encodings only for images and for pairs of vector instructions.
    StringRef Name = Info.getName(Opcode);
    bool IsInMir = Info.get(Opcode).isPseudo() || Name.starts_with("IMAGE_") || Name.starts_with("V_DUAL_");
    if (IsInMir && !Name.starts_with("G_"))
      describeOpcode(Info.get(Opcode), Name, *Subtarget.getRegisterInfo());
  }
  describeRegisters(*Subtarget.getRegisterInfo());
}
