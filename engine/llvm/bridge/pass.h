// A pass that gives each function to the engine, and makes the edits that come back.
#pragma once

#include "apply.h"
#include "stand_in.h"
#include "vocabulary.h"

#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveVariables.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/PassInfo.h"

namespace wavelift {

class EnginePass : public StandIn {
public:
  EnginePass(const PassInfo &Replaced, RawRequest Request, std::shared_ptr<Shared> Known)
      : StandIn(Replaced.createPass(), std::move(Known)), Request(Request) {}

  bool runOnMachineFunction(MachineFunction &Machine) override {
    // GlobalISel leaves no illegal copies, and LLVM's pass knows that.
    bool IsNeedless = Request.Pass == PassKind::FixSgprCopies && Machine.getProperties().hasSelected();
    if (IsNeedless || Machine.getFunction().hasOptNone())
      return runOriginal(Machine);
    if (Request.Pass == PassKind::VgprLiveRanges && !Request.Statistics.Length && !hasForks(Machine))
      return false;

    Session Run{Machine, FunctionExport(Machine), *Known};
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
    Shared &Known;
    bool HasChanged = false;

    static void apply(void *Context, const RawEdits *Edits) {
      Session &Run = *static_cast<Session *>(Context);
      Run.HasChanged = Editor(Run.Machine, Run.Export.Sources, *Edits).apply();
      if (Run.HasChanged)
        Run.Known.Changed.insert(&Run.Machine.getFunction());
      if (Edits->IsOrderFinal)
        Run.Known.Ordered.insert(&Run.Machine.getFunction());
    }

    static void report(void *Context, Level Weight, const char *Text, size_t Length) {
      constexpr DiagnosticSeverity Severities[] = {DS_Remark, DS_Warning, DS_Error};
      Session &Run = *static_cast<Session *>(Context);
      StringRef Message(Text, Length);
      if (Run.Known.Said.insert(Message).second)
        Run.Machine.getFunction().getContext().diagnose(
            DiagnosticInfoGeneric(Message, Severities[unsigned(Weight)]));
    }
  };

  // Live ranges are split only where lanes part ways. Most functions have no such place, and need no world.
  static bool hasForks(const MachineFunction &Machine) {
    const TargetInstrInfo &Opcodes = *Machine.getSubtarget().getInstrInfo();
    return any_of(Machine, [&](const MachineBasicBlock &Block) {
      return any_of(Block.terminators(), [&](const MachineInstr &Branch) {
        return wavelift_marks_fork(Opcodes.getName(Branch.getOpcode()));
      });
    });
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

  RawRequest Request;
};

} // namespace wavelift
