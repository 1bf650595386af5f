//! Is one MIR file a valid rescheduling of another?

use ahash::AHashMap;
use wavelift_components::Severity;
use wavelift_systems::check::{self, Side, Snapshot};

use crate::mir::{Location, Module, ReadOptions};
use crate::{Engine, EngineError, Message, Pipeline};

/// Checks each function of `after` against the one of the same name in `before`.
///
/// Returns a fault for each function that fails, with the module that its line is in; none means yes.
/// An error comes with the module that cannot be read.
pub fn compare_modules(
    before: &Module,
    after: &Module,
    options: &ReadOptions,
) -> Result<Vec<(Side, Message)>, (Side, EngineError)> {
    let engine = Engine::new(Pipeline::none(), options.clone());
    let old = engine.inspect(before, |world| Snapshot::of(world)).map_err(|error| (Side::Before, error))?;
    let new = engine.inspect(after, |world| Snapshot::of(world)).map_err(|error| (Side::After, error))?;
    let mut unmatched: AHashMap<_, _> =
        old.iter().map(|function| (&function.name, &function.value)).collect();
    let fault = |side, text, location| {
        (side, Message { severity: Severity::Rejected, location, ..Message::note(text) })
    };

    let mut faults = Vec::new();
    for function in &new {
        let name = &function.name;
        match unmatched.remove(name).map(|snapshot| check::compare(snapshot, &function.value)) {
            Some(Ok(())) => {}
            Some(Err(violation)) => {
                let module = if violation.side == Side::Before { before } else { after };
                let location = Location::of(module.source(), violation.position);
                faults.push(fault(violation.side, format!("in `{name}`: {violation}"), location));
            }
            None => faults.push(fault(Side::After, format!("the function `{name}` is new"), None)),
        }
    }
    let lost = old.iter().filter(|function| unmatched.contains_key(&function.name));
    faults.extend(
        lost.map(|lost| fault(Side::After, format!("the function `{}` is missing", lost.name), None)),
    );
    Ok(faults)
}
