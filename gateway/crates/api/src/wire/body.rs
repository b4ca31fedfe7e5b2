//! Requests' and answers' bodies, within limits of size, time and shared memory.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use qferry_engine::budget::{Portion, Share};
use qferry_rules::error::{Code, Result};
use std::time::Duration;

/// A message may have 1 MiB, and JSON may escape each of its bytes as six.
const MAX_BODY_BYTES: usize = 7 << 20;

/// A body up to this size is not counted against the memory budget, since the limit on connections
/// bounds it. So a flood of large sends cannot shut out receives and deletes.
const UNCHARGED_BYTES: usize = 4096;

/// An answer up to this size goes into the socket's own buffer at once.
const UNCHARGED_ANSWER_BYTES: u64 = 16 << 10;

/// The body has its share of `budget` for as long as the request is worked on.
pub async fn read(
    mut body: Body,
    budget: &Portion,
    time_limit: Duration,
) -> Result<(Bytes, Option<Share>)> {
    let too_large = || {
        Code::RequestTooLarge.because(format!("A request's body may have {MAX_BODY_BYTES} bytes."))
    };
    let reading = async {
        let announced = body.size_hint().lower() as usize;
        let (mut bytes, mut share) = (Vec::new(), None::<Share>);
        let mut refusal = (announced > MAX_BODY_BYTES).then(too_large);
        let mut seen = 0;
        // The rest of a refused body is read and dropped, because most clients do not read the
        // answer until they have sent everything.
        while seen < 4 * MAX_BODY_BYTES && announced < 4 * MAX_BODY_BYTES {
            let Some(frame) = body.frame().await else { break };
            let cut = |_| Code::RequestTimeout.because("The request's body was cut short.");
            let Ok(chunk) = frame.map_err(cut)?.into_data() else { continue };
            seen += chunk.len();
            if refusal.is_none() && seen > MAX_BODY_BYTES {
                refusal = Some(too_large());
            } else if refusal.is_none() && seen > UNCHARGED_BYTES {
                let fits = share.get_or_insert_with(|| budget.take_anyway(0)).try_resize(seen);
                refusal = (!fits).then(|| Code::Unavailable.because("The gateway is busy."));
            }
            match refusal {
                None => bytes.extend_from_slice(&chunk),
                Some(_) => (bytes, share) = (Vec::new(), None),
            }
        }
        refusal.map_or(Ok((bytes.into(), share)), Err)
    };
    tokio::time::timeout(time_limit, reading).await.unwrap_or_else(|_| {
        let message =
            format!("The request's body took more than {} seconds.", time_limit.as_secs());
        Err(Code::RequestTimeout.because(message))
    })
}

/// Counts a large answer against `budget` until the client has read it, or is cut off.
pub async fn charged(answer: Response<Body>, budget: &Portion) -> Response<Body> {
    if answer.body().size_hint().lower() <= UNCHARGED_ANSWER_BYTES {
        return answer;
    }
    let (head, body) = answer.into_parts();
    // An answer is in memory, in one piece, so this neither waits nor copies.
    let mut bytes = body.collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    budget.take_anyway(bytes.len()).tie_to([&mut bytes]);
    Response::from_parts(head, bytes.into())
}
