//! Temporary.
/// Temporary.
pub fn knob(name: &str, default: f32) -> f32 {
    static KNOBS: std::sync::OnceLock<Vec<(String, f32)>> = std::sync::OnceLock::new();
    let knobs = KNOBS.get_or_init(|| {
        std::env::var("K")
            .unwrap_or_default()
            .split(',')
            .filter_map(|kv| kv.split_once('='))
            .map(|(k, v)| (k.to_owned(), v.parse().unwrap()))
            .collect()
    });
    knobs.iter().find(|(k, _)| k == name).map_or(default, |&(_, v)| v)
}
