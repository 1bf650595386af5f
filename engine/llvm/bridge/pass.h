// A pass that stands in for one of LLVM's, and keeps that one for the functions that the engine hands back.
//
// It takes the other's identity and its demands on analyses. So the pipeline around it is unchanged:
// the passes that AMDGPU inserts behind the scheduler still come, and -stop-after and the like still work.
#pragma once

#include "apply.h"
#include "vocabulary.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveVariables.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/PassInfo.h"

namespace wavelift {

class StandIn : public MachineFunctionPass {
public:
  StandIn(const PassInfo &Replaced, RawRequest Request, std::shared_ptr<StringSet<>> Said)
      : MachineFunctionPass(*static_cast<char *>(const_cast<void *>(Replaced.getTypeInfo()))),
        Original(static_cast<FunctionPass *>(Replaced.createPass())),
        Name(("wavelift: " + Replaced.getPassName()).str()), Request(Request), Said(std::move(Said)) {}

  StringRef getPassName() const override { return Name; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override { Original->getAnalysisUsage(Usage); }

  bool doInitialization(Module &Unit) override {
    Said->clear();
    Original->doInitialization(Unit);
    return MachineFunctionPass::doInitialization(Unit);
  }

  bool runOnMachineFunction(MachineFunction &Machine) override {
    // GlobalISel leaves no illegal copies, and LLVM's pass knows that.
    bool IsNeedless = Request.Pass == PassKind::FixSgprCopies && Machine.getProperties().hasSelected();
    if (IsNeedless || Machine.getFunction().hasOptNone())
      return runOriginal(Machine);

    Session Run{Machine, FunctionExport(Machine), *Said};
    RawFunction Function = Run.Export.view();
    Vocabulary Terms(Machine.getSubtarget());
    RawVocabulary RawTerms = Terms.view();
    RawHost Host{&Run, Session::apply, Session::report};
    if (!wavelift_run(&Request, &Function, &RawTerms, &Host))
      return runOriginal(Machine) || Run.HasChanged;
    if (Run.HasChanged)
      refreshAnalyses(Machine, /*HasNewBlocks=*/Machine.size() != Function.Blocks.Length);
    return Run.HasChanged;
  }

private:
  struct Session {
    MachineFunction &Machine;
    FunctionExport Export;
    StringSet<> &Said;
    bool HasChanged = false;

    static void apply(void *Context, const RawEdits *Edits) {
      Session &Run = *static_cast<Session *>(Context);
      Run.HasChanged = Editor(Run.Machine, Run.Export.Sources, *Edits).apply();
    }

    static void report(void *Context, Level Weight, const char *Text, size_t Length) {
      constexpr DiagnosticSeverity Severities[] = {DS_Remark, DS_Warning, DS_Error};
      Session &Run = *static_cast<Session *>(Context);
      StringRef Message(Text, Length);
      if (Run.Said.insert(Message).second)
        Run.Machine.getFunction().getContext().diagnose(
            DiagnosticInfoGeneric(Message, Severities[unsigned(Weight)]));
    }
  };

  // No pass manager knows of the original, so it is lent this pass's analyses.
  bool runOriginal(MachineFunction &Machine) {
    if (!Original->getResolver())
      Original->setResolver(new AnalysisResolver(getResolver()->getPMDataManager()));
    Original->getResolver()->clearAnalysisImpls();
    AnalysisUsage Usage;
    getAnalysisUsage(Usage);
    for (AnalysisID Required : Usage.getRequiredSet())
      Original->getResolver()->addAnalysisImplsPair(Required, getResolver()->findImplPass(Required));
    return Original->runOnFunction(Machine.getFunction());
  }

  // The originals promise to keep these right.
  void refreshAnalyses(MachineFunction &Machine, bool HasNewBlocks) {
    if (auto *Dominators = getAnalysisIfAvailable<MachineDominatorTreeWrapperPass>();
        Dominators && HasNewBlocks)
      Dominators->getDomTree().recalculate(Machine);
    if (auto *Variables = getAnalysisIfAvailable<LiveVariablesWrapperPass>()) {
      Variables->releaseMemory();
      Variables->runOnMachineFunction(Machine);
    }
    if (auto *Intervals = getAnalysisIfAvailable<LiveIntervalsWrapperPass>())
      refreshIntervals(Machine, Intervals->getLIS());
  }

  // All is computed afresh: the intervals of virtual registers that are gone would be stale, and so would
  // the ranges of the register units that took their place.
  static void refreshIntervals(MachineFunction &Machine, LiveIntervals &Intervals) {
    Intervals.getSlotIndexes()->reanalyze(Machine);
    Intervals.reanalyze(Machine);
    // In a new order, the values of one register may no longer touch. Each then needs a register of its own.
    SmallVector<LiveInterval *> Parts;
    for (unsigned Index : seq(Machine.getRegInfo().getNumVirtRegs())) {
      Register Reg = Register::index2VirtReg(Index);
      if (Intervals.hasInterval(Reg) && Intervals.getInterval(Reg).getNumValNums() > 1)
        Intervals.splitSeparateComponents(Intervals.getInterval(Reg), Parts);
      Parts.clear();
    }
  }

  std::unique_ptr<FunctionPass> Original;
  std::string Name;
  RawRequest Request;
  // What any of the passes has said of this module. Nothing is said twice.
  std::shared_ptr<StringSet<>> Said;
};

} // namespace wavelift
