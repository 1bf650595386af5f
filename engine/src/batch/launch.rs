//! The LDS that a kernel gets at launch, from `NAME.json` beside its module, as in Triton's cache.

use std::io;

use serde_json::{Deserializer, Value};

use super::{Job, JobError, files, is_standard_stream, uncompressed_name};

const KEY: &str = "shared";

impl Job {
    /// The bytes of LDS that `NAME.json` beside the input gives as `shared`, if there is such a file.
    pub fn launch_lds(&self) -> Result<Option<u32>, JobError> {
        let path = uncompressed_name(&self.input).with_extension("json");
        if is_standard_stream(&self.input) || path == self.input || !path.is_file() {
            return Ok(None);
        }
        let text = files::read(&path).and_then(|bytes| String::from_utf8(bytes).map_err(io::Error::other));
        let lds = text.map_err(|error| error.to_string()).and_then(|text| shared_bytes(&text));
        lds.map_err(|cause| JobError::Launch { path, cause })
    }
}

/// Other tools leave JSON under such names too, as `clang -ftime-trace` does. A file is taken as meant for us
/// if it has the key, or is cut off where the key might yet have come.
fn shared_bytes(text: &str) -> Result<Option<u32>, String> {
    let values = Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let values: Vec<Value> = match values.collect() {
        Ok(values) => values,
        Err(error) if error.is_eof() || text.contains(KEY) => return Err(error.to_string()),
        Err(_) => return Ok(None),
    };
    match values.iter().filter_map(|value| value.get(KEY)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [value] => (value.as_f64().and_then(whole_number).map(Some))
            .ok_or_else(|| format!("\"{KEY}\" is {value}, and must be a whole number of bytes")),
        _ => Err(format!("several objects give \"{KEY}\"")),
    }
}

/// JSON has one kind of number, so `1024.0` is whole too.
fn whole_number(number: f64) -> Option<u32> {
    Some(number as u32).filter(|&whole| f64::from(whole) == number)
}
