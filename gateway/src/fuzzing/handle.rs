//! The input is tried as a receipt handle and a session token, and then as what a handle signs,
//! since no fuzzer gets past the signature by itself.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use qferry_access::Sessions;
use qferry_sqs::handle::Handles;
use std::sync::LazyLock;

const KEY: &[u8] = b"key";

static OPENERS: LazyLock<(Handles, Sessions)> =
    LazyLock::new(|| (Handles::new(KEY), Sessions::new(KEY)));

pub fn check(input: &[u8]) {
    let (handles, sessions) = &*OPENERS;
    for forged in [String::from_utf8_lossy(input).into_owned(), BASE64.encode(input)] {
        assert!(handles.open(&forged).is_err());
        assert!(sessions.open("key", &forged, 0).is_err());
    }
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), input);
    let signed = BASE64.encode([input, &tag.as_ref()[..16]].concat());
    if let Ok(handle) = handles.open(&signed) {
        assert_eq!(handles.issue(&handle), signed.replace('-', "+").replace('_', "/"));
    }
}
