// Reads the AMDGPU target description out of LLVM and writes it to standard output, in the form
// that components/src/target reads. Standard input describes the other releases. Run it through ./regenerate.
#include "opcodes.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

#include <iostream>

static_assert(LLVM_VERSION_MAJOR == 22, "the private declarations and flag positions are those of LLVM 22");

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTarget();
extern "C" void LLVMInitializeAMDGPUTargetMC();

int main() {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();

  Triple Amdgcn("amdgcn-amd-amdhsa");
  std::string Error;
  const Target *Backend = TargetRegistry::lookupTarget(Amdgcn, Error);
  if (!Backend)
    fail(Error);
  std::unique_ptr<TargetMachine> Machine(Backend->createTargetMachine(Amdgcn, "", "", {}, std::nullopt));

  LLVMContext Context;
  Module Functions("tables", Context);
  Functions.setDataLayout(Machine->createDataLayout());
  MachineModuleInfo MachineFunctions(Machine.get());
  std::vector<Variant> Variants = makeVariants(Functions, MachineFunctions);

  std::vector<Release> Releases = readReleases(std::cin);

  TableFile File;
  writeVariants(File, Variants);
  writeRegisters(File, Variants, Releases);
  OpcodeWriter(File, Variants).write(Releases);
  File.write(outs());
}
