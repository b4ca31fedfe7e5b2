//! The console's files, built into the binary. They hold no data, so they need no token.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

macro_rules! files {
    ($($path:literal: $content_type:literal,)*) => {
        &[$((
            concat!("/console/", $path),
            $content_type,
            include_str!(concat!("../../../../../console/page/", $path)),
        )),*]
    };
}

const INDEX: &str = include_str!("../../../../../console/page/index.html");

const FILES: &[(&str, &str, &str)] = files! {
    "accounts.js": "text/javascript",
    "address.js": "text/javascript",
    "api.js": "text/javascript",
    "chart.js": "text/javascript",
    "connections.js": "text/javascript",
    "dialogs.js": "text/javascript",
    "dom.js": "text/javascript",
    "find.js": "text/javascript",
    "format.js": "text/javascript",
    "forms.js": "text/javascript",
    "history.js": "text/javascript",
    "listing.js": "text/javascript",
    "main.js": "text/javascript",
    "message.js": "text/javascript",
    "messages.js": "text/javascript",
    "moves.js": "text/javascript",
    "patch.js": "text/javascript",
    "queue.js": "text/javascript",
    "queues.js": "text/javascript",
    "search.js": "text/javascript",
    "send.js": "text/javascript",
    "topic.js": "text/javascript",
    "topics.js": "text/javascript",
    "triggers.js": "text/javascript",
    "console.css": "text/css",
    "icon.svg": "image/svg+xml",
};

pub fn page() -> Router {
    let all = FILES.iter().copied().chain([("/", "text/html", INDEX)]);
    all.fold(Router::new(), |router, (path, content_type, text)| {
        let headers = [(CONTENT_TYPE, format!("{content_type}; charset=utf-8"))];
        router.route(path, get((headers, text)))
    })
}
