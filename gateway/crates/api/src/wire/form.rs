//! Query strings and form bodies.

use percent_encoding::percent_decode;
use qferry_rules::error::{Code, Result};

/// A full batch with all its attributes has about 400, and a full `GetMetricData` about 5,000.
const MAX_PARAMETERS: usize = 6000;

/// Refuses invalid UTF-8, where a browser's parser would replace it and so change the message.
pub fn parse(form: &[u8]) -> Result<Vec<(String, String)>> {
    let mut parameters = Vec::new();
    for pair in form.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
        if parameters.len() == MAX_PARAMETERS {
            let message = format!("A request may have {MAX_PARAMETERS} parameters.");
            return Err(Code::MalformedQuery.because(message));
        }
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        let mut next = || decode(halves.next().unwrap_or_default());
        parameters.push((next()?, next()?));
    }
    Ok(parameters)
}

fn decode(encoded: &[u8]) -> Result<String> {
    let spaced: Vec<u8> =
        encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    String::from_utf8(percent_decode(&spaced).collect())
        .map_err(|_| Code::MalformedQuery.because("A parameter is not valid UTF-8."))
}
