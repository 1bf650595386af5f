#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    wavelift_fuzz::scan_ir(bytes);
});
