//! MIR from the wrong stage is refused, with the llc option that gives the right one.

use wavelift::Pipeline;
use wavelift::components::{Diagnostics, Severity, Text};
use wavelift::systems::stage::require_pre_allocation;
use wavelift_tests::mir::{kernel, load};

use crate::rules::Diamond;

/// The error, followed by the text that it points at.
fn refusal(pipeline: Pipeline, key: &str, body: &str) -> Option<String> {
    let mut world = load("gfx908", &kernel("", body).replace("body: |", &format!("{key}\nbody: |")));
    pipeline.run(&mut world);
    let diagnostic = world.resource::<Diagnostics>().0.first()?;
    assert_eq!(diagnostic.severity, Severity::Error);
    Some(format!("{} @ {}", diagnostic.message, &world.resource::<Text>()[diagnostic.position]))
}

#[test]
fn the_ssa_passes_refuse_later_stages() {
    let cases = [
        ("", "%0:sreg_32 = S_MOV_B32 1\n%0:sreg_32 = S_MOV_B32 2", "several definitions", "S_MOV_B32 1"),
        ("", "undef %0.sub0:sreg_64 = S_MOV_B32 3", "only a part", "S_MOV_B32 3"),
        ("noVRegs: true", "$sgpr0 = S_MOV_B32 1", "already allocated", "kernel"),
        ("isSSA: false", "%0:sreg_32 = S_MOV_B32 1", "isSSA: false", "kernel"),
    ];
    for (key, code, cause, place) in cases {
        let error =
            refusal(Pipeline::vgpr_live_ranges(), key, &format!("bb.0:\n{code}\nS_ENDPGM 0")).unwrap();
        assert!(
            error.contains(cause) && error.contains("-stop-before=livevars") && error.ends_with(place),
            "{error}"
        );
    }
}

#[test]
fn the_scheduler_refuses_earlier_and_later_stages() {
    let guard = || Pipeline::none().then("guard", require_pre_allocation);
    let plain = Diamond::default().body();
    let with_phi = Diamond { end: "%9:vgpr_32 = PHI %0, %bb.3, %0, %bb.4", ..Diamond::default() }.body();
    assert_eq!(refusal(guard(), "", &plain), None);
    for (key, body, cause) in
        [("", &with_phi, "`PHI`"), ("isSSA: true", &plain, "`SI_IF`"), ("noVRegs: true", &plain, "allocated")]
    {
        let error = refusal(guard(), key, body).unwrap();
        assert!(error.contains(cause) && error.contains("-stop-before=machine-scheduler"), "{error}");
    }
}
