//! Giving single functions back to LLVM's scheduler, so that one which we make worse does not cost a large module
//! all its gains.

use ahash::AHashMap;

use super::source::Machine;
use super::{Compiler, Resumable, parse};
use crate::mir::Module;
use crate::{Engine, Pipeline};

impl Compiler {
    /// `ours`, with LLVM's schedules of the functions `names`. `selected` is the module before any scheduler.
    pub(super) fn with_llvms_schedules(
        &self,
        machine: &Machine,
        selected: &Module,
        ours: &str,
        names: &[String],
    ) -> Option<String> {
        let repaired = |module: &Module| Some(Resumable::new(module, machine).ok()?.mir);
        let after = |pass: &str, mir: &str| {
            let printed = self.llc(machine, &["-x=mir", pass], mir.as_bytes()).ok()?;
            Module::parse(repaired(&parse(printed.output).ok()?)?).ok()
        };
        let theirs = after("-run-pass=machine-scheduler", &repaired(selected)?)?;
        // Functions refer to the module's metadata by number, and llc numbers it anew if functions have moved.
        let fits = |ours: &Module| ours.metadata_lines().eq(theirs.metadata_lines());
        let ours = Module::parse(ours.to_owned())
            .ok()
            .filter(fits)
            .or_else(|| after("-run-pass=none", ours).filter(fits))?;
        let engine = Engine::new(Pipeline::none(), machine.read.clone());
        let names_in =
            |module| Some(engine.inspect(module, |_| ()).ok()?.into_iter().map(|function| function.name));
        let places: AHashMap<_, _> = names_in(&theirs)?.zip(0..).collect();
        let text = |(index, name): (usize, String)| match names.contains(&name) {
            true => Some(theirs.function_text(*places.get(&name)?)),
            false => Some(ours.function_text(index)),
        };
        Some(ours.splice(names_in(&ours)?.enumerate().map(text).collect::<Option<Vec<_>>>()?).concat())
    }
}
