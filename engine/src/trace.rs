//! Printing the trace of the passes' decisions.

use std::io::Write;

/// Prints the trace to standard error, as far as the filter in `WAVELIFT_TRACE` asks for it.
///
/// Without that variable it does nothing, and neither does it in a program that has a logger of its own.
pub fn trace_from_environment() {
    if let Ok(filter) = std::env::var("WAVELIFT_TRACE") {
        let mut logger = env_logger::Builder::new();
        logger.parse_filters(&filter).format(|out, record| {
            let module = record.target().split("::").nth(1).unwrap_or(record.target());
            writeln!(out, "{module}: {}", record.args())
        });
        let _ = logger.try_init();
    }
}
