//! `report`, in headless Chromium.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, kernel_with_awkward_name};

/// Opens `report.html`, runs the body of a JavaScript function on it, and returns its result.
fn evaluate(sandbox: &Sandbox, script: &str) -> Value {
    let probe = format!(
        "<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((node) => node.textContent);
        const open = (fragment) => {{ location.hash = fragment; dispatchEvent(new Event('hashchange')); }};
        let result;
        try {{ result = (() => {{ {script} }})(); }} catch (error) {{ result = error.stack; }}
        const answer = JSON.stringify(result).replace(/[<>&]/g, (mark) => '\\\\u00' + mark.charCodeAt().toString(16));
        document.documentElement.replaceChildren(answer);
        </script>"
    );
    sandbox.write("probe.html", sandbox.read("report.html").replace("</body>", &probe));
    // As root, Chromium starts only without its sandbox.
    let browser = "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --user-data-dir=profile $([ $(id -u) = 0 ] && echo --no-sandbox) \
        --dump-dom \"file://$PWD/probe.html\"";
    let page = sandbox.shell(browser).succeeds().stdout;
    let answer = page.split_once("<html lang=\"en\">").unwrap().1.rsplit_once("</html>").unwrap().0;
    serde_json::from_str(answer).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_table_sorts_filters_and_leads_to_each_function() {
    let (sandbox, (name, mir)) = (Sandbox::new(), kernel_with_awkward_name());
    sandbox.write("mir/z<b>.mir", mir);
    sandbox.write("mir/zz.mir", "<img src=x>");
    sandbox.run("report mir -o report.html --mcpu gfx942").exits(1).says("zz.mir");
    assert!(!sandbox.read("report.html").contains("<img"));
    let found = evaluate(
        &sandbox,
        "const names = () => texts('#kernels tr:not([hidden]) a');
        all('#kernels th')[4].click();
        const byRegisters = names().slice(0, 2);
        all('#filter')[0].value = 'gfx1201 MIX';
        all('#filter')[0].dispatchEvent(new Event('input'));
        const filtered = names();
        open('0');
        const blur = all('#detail')[0].textContent;
        all('select')[1].value = 'before';
        all('select')[1].dispatchEvent(new Event('change'));
        const live = texts('.values td:nth-child(3)').reduce((sum, count) => sum + Number(count), 0);
        const explains = ['limited by VGPRs', '≤ 64: 8 waves', 'blur.gfx942.cl:'].map((text) => blur.includes(text));
        open('4');
        const hasLoops = all('.loop').length > 0;
        open('5');
        return { byRegisters, filtered, live, explains, hasLoops, title: texts('#detail h1'), images: all('img').length };",
    );
    let expected = json!({
        "byRegisters": ["blur", "matmul"], "filtered": ["mix"], "live": 102, "explains": [true, true, true],
        "hasLoops": true, "title": [name], "images": 0,
    });
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_function_is_drawn_with_a_point_for_each_pixel_and_zooms() {
    let sandbox = Sandbox::new();
    let mut body = "bb.0:\n%0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec\n".to_owned();
    for number in 1..10_000 {
        let (last, older) = (number - 1, (number - 20).max(0));
        writeln!(body, "%{number}:vgpr_32 = V_XOR_B32_e32 %{last}, %{older}, implicit $exec").unwrap();
    }
    sandbox.write("long.mir", wavelift_tests::mir::kernel("", &(body + "S_ENDPGM 0, implicit %9999")));
    sandbox.run("report long.mir -o report.html --mcpu gfx942").succeeds();
    let found = evaluate(
        &sandbox,
        "const chart = all('svg')[0], box = chart.getBoundingClientRect();
        const point = (type, share) => chart.dispatchEvent(new PointerEvent(type, { clientX: box.left + box.width * share }));
        const showsStart = () => texts('svg text').includes('#0 in bb.0');
        const whole = showsStart();
        point('pointerdown', 0.4); point('pointermove', 0.5); point('pointerup', 0.5);
        const isSmall = all('#detail *').length < 1000 && all('path').every((path) => path.getAttribute('d').length < 12000);
        return [whole, showsStart(), texts('.readout')[0].includes('20 VGPRs'), isSmall];",
    );
    assert_eq!(found, json!([true, false, true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn what_was_moved_or_recomputed_is_listed() {
    let sandbox = Sandbox::new();
    let each = |line: fn(u32) -> String| (0..80).map(line).collect::<String>();
    let constants = each(|n| format!("%{n}:vgpr_32 = V_MOV_B32_e32 {n}, implicit $exec\n"));
    let uses = each(|n| format!("GLOBAL_STORE_DWORD %100, %{n}, 0, 0, implicit $exec\n"));
    let address = "%100:vreg_64_align2 = GLOBAL_LOAD_DWORDX2 undef %101:vreg_64_align2, 0, 0, implicit $exec";
    let body = format!("bb.0:\n{address}\n{constants}bb.1:\n{uses}S_ENDPGM 0");
    sandbox.write("in.mir", wavelift_tests::mir::kernel("", &body));
    sandbox.run("report in.mir -o report.html --mcpu gfx942").succeeds();
    let script = "all('.motion details').forEach((group) => group.dispatchEvent(new Event('toggle')));
        return [/^\\d+ down, from bb.0 to bb.1$/.test(texts('.motion summary')[0]), texts('.motion td')[0].includes('V_MOV_B32')];";
    assert_eq!(evaluate(&sandbox, script), json!([true, true]));
    let page = sandbox.run("report in.mir -o report.html --mcpu gfx942 --no-motion").succeeds();
    assert_eq!(page.stderr, "");
    let script = "all('.remat details').forEach((attempt) => attempt.dispatchEvent(new Event('toggle')));
        return texts('.remat tbody tr').some((row) => /^recomputed%\\d+:vgpr_32 = V_MOV_B32_e32/.test(row));";
    assert_eq!(evaluate(&sandbox, script), true);
}
