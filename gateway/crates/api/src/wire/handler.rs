//! The path of one request, from its bytes to its answer.

use super::actions::Action;
use super::api::Api;
use super::encode::Encoder;
use super::request::{Input, Protocol, header};
use super::sigv4;
use super::sigv4::Verifier;
use super::{body, cloudwatch, lambda, sns, sts};
use crate::audited::{AuditedCall, Kind, Outcome};
use crate::metrics::Metrics;
use crate::metrics::traces::{RequestSpan, Traces};
use axum::body::Body;
use bytes::Bytes;
use futures::future::Either;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderName, Method, Request, Response};
use ipnet::IpNet;
use qferry_access::Sessions;
use qferry_access::origin::{behind_proxies, check_not_a_delivery, is_from_a_web_page};
use qferry_delivery::signing::CERTIFICATE_PATH;
use qferry_engine::audit::Service;
use qferry_engine::catalog::Catalog;
use qferry_replica::Replica;
use qferry_rules::caller::{Caller, Origin};
use qferry_rules::error::{Code, Result};
use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");

const SNS_VERSION: &str = "2010-03-31";
const STS_VERSION: &str = "2011-06-15";

/// The connection that a request came on.
#[derive(Clone, Copy)]
pub struct Peer {
    pub origin: Origin,
    pub local: SocketAddr,
    /// The connection is beyond the limit, and is open only to be told so.
    pub surplus: bool,
}

pub struct HandlerSettings {
    /// The base of queue URLs, in place of the request's `Host`.
    pub public_url: Option<String>,
    pub trusted_proxies: Vec<IpNet>,
    /// How long a client may take over a request's body.
    pub client_timeout: Duration,
}

pub struct RequestHandler {
    replica: Arc<Replica>,
    settings: HandlerSettings,
    metrics: Arc<Metrics>,
    traces: Option<Traces>,
    verifier: Verifier,
}

/// What is found out about a request while it is served.
struct Noted<'a> {
    /// Only our own names become labels, never the caller's text.
    label: &'static str,
    audited: AuditedCall<&'a Catalog>,
}

impl Noted<'_> {
    /// `permission` is the action's name after its service's prefix.
    fn is_for(&mut self, permission: &'static str, api: Api) {
        let name = permission.rsplit(':').next().unwrap_or_default();
        let AuditedCall { service, kind, .. } = &mut self.audited;
        (*service, *kind) = (api.as_audited(), Kind::of_action(name));
        (self.label, self.audited.name) = (permission, name.into());
    }
}

/// The caller, and the service that their signature is scoped to, if one was checked.
type Authenticated = Result<(Caller, Option<Api>)>;

fn signed_for(api: Api, caller: Authenticated) -> Result<Caller> {
    caller.and_then(|(caller, scope)| api.check_scope(scope).map(|()| caller))
}

impl RequestHandler {
    pub fn new(
        replica: Arc<Replica>,
        settings: HandlerSettings,
        metrics: Arc<Metrics>,
        traces: Option<Traces>,
    ) -> Self {
        let verifier = Verifier::new(Sessions::new(&replica.secrets.signing_key));
        Self { replica, settings, metrics, traces, verifier }
    }

    /// Each waiting long poll holds this future, and a future has room for all that it ever held. So
    /// the head is boxed before the future is made, and other large steps are boxed too.
    pub fn answer(
        self: Arc<Self>,
        peer: Peer,
        request: Request<Body>,
    ) -> impl Future<Output = Response<Body>> {
        let (head, body) = request.into_parts();
        self.answer_parts(peer, Box::new(head), body)
    }

    async fn answer_parts(
        self: Arc<Self>,
        peer: Peer,
        head: Box<Parts>,
        body: Body,
    ) -> Response<Body> {
        let started = Instant::now();
        let mut encoder = Encoder::for_head(head.uri.path(), &head.headers);
        let audited = AuditedCall::begin(&*self.replica.catalog, Service::Sqs, encoder.request_id);
        let mut noted = Noted { label: "unknown", audited };
        let subjects = noted.audited.subjects.clone();
        let mut span = self.traces.as_ref().and_then(|traces| traces.begin(&head.headers));
        let serving = self.serve(peer, head, body, &mut encoder, &mut noted, span.as_deref_mut());
        let outcome = subjects.collect(serving).await;
        let Noted { label: action, mut audited } = noted;
        audited.service = encoder.api.as_audited();
        audited.outcome = match outcome.as_ref().map_err(|error| error.code) {
            Ok(_) => Outcome::Done,
            Err(code) if code.is_denial() => Outcome::Denied(code.query_code().into()),
            Err(code) => Outcome::Failed(code.query_code().into()),
        };
        drop(audited);
        if let Some(span) = &mut span {
            span.end(action, encoder.request_id, outcome.as_ref().err());
        }

        let code = outcome.as_ref().map_or_else(|error| error.code.query_code(), |_| "OK");
        let (request_id, from, took) = (encoder.request_id, peer.origin.address, started.elapsed());
        self.metrics.observe(action, code, took);
        // An error's message may quote the caller's data, so only its code is logged.
        let ms = took.as_millis() as u64;
        match &outcome {
            Ok(_) => tracing::debug!(%request_id, action, %from, ms, "answered"),
            Err(error) if error.code.is_senders_fault() => {
                tracing::info!(%request_id, action, %from, ms, code, "refused");
            }
            Err(_) => tracing::warn!(%request_id, action, %from, ms, code, "failed"),
        }
        let answer = outcome.unwrap_or_else(|error| encoder.error(&error));
        body::charged(answer, &self.replica.catalog.backends.budget.answers).await
    }

    async fn serve(
        &self,
        peer: Peer,
        head: Box<Parts>,
        body: Body,
        encoder: &mut Encoder,
        noted: &mut Noted<'_>,
        span: Option<&mut RequestSpan>,
    ) -> Result<Response<Body>> {
        let Noted { label, audited } = noted;
        let replica = &*self.replica;

        let budget = &replica.catalog.backends.budget.requests;
        let (body, _share) =
            Box::pin(body::read(body, budget, self.settings.client_timeout)).await?;
        if peer.surplus {
            return Err(Code::Unavailable.because("The gateway has too many connections."));
        }
        if head.method == Method::GET && head.uri.path().ends_with(CERTIFICATE_PATH) {
            *label = "sns:certificate";
            return Ok(Response::new(
                Box::pin(replica.sns.context.signer()).await?.certificate.clone().into(),
            ));
        }
        let origin = behind_proxies(peer.origin, &self.settings.trusted_proxies, &head.headers);
        let caller = self.authenticate(origin, encoder.protocol, &head, &body);
        audited.address = Some(origin.address);
        match &caller {
            Ok((caller, _)) => audited.caller = Some(caller.clone()),
            Err(_) => audited.claimed_key = self.configured_key_in(&head),
        }
        match (encoder.protocol, encoder.api) {
            (Protocol::RestJson, _) => {
                return Box::pin(self.serve_lambda(caller, *head, body, *encoder, noted)).await;
            }
            (Protocol::Json | Protocol::Cbor, Api::CloudWatch) => {
                let caller = signed_for(Api::CloudWatch, caller)?;
                let request = cloudwatch::Request::of_body(encoder.protocol, &head, body)?;
                return Box::pin(self.serve_cloudwatch(caller, request, *encoder, noted)).await;
            }
            _ => {}
        }
        // Of a JSON request, only a header is read before the caller is known.
        if encoder.protocol != Protocol::Json && !sts::may_ask_for_a_role(&body) {
            caller.as_ref().map_err(Clone::clone)?;
        }
        let (name, input) = match Input::read(encoder.protocol, &head, body) {
            Ok((Some(name), input)) => (name, input),
            Ok((None, _)) => return caller.map(|_| encoder.no_action()),
            Err(unreadable) => return caller.and(Err(unreadable)),
        };
        if let Some(known) = known_action(&name, &input) {
            audited.name = known.into();
        }
        if encoder.protocol == Protocol::Json {
            caller.as_ref().map_err(Clone::clone)?;
        }
        encoder.api = api_of(&name, &input);
        if encoder.api == Api::Sns && input.parameter("ContentType") == Some("JSON") {
            encoder.protocol = Protocol::QueryAskingForJson;
        }
        let encoder = *encoder;
        if name == sts::ASSUME_ROLE {
            *label = sts::ASSUME_ROLE;
            let (sessions, now) = (&self.verifier.sessions, self.replica.clock.now());
            let access = replica.access.load_full();
            return Box::pin(sts::assume_role(&access, sessions, input, encoder, now)).await;
        }
        let caller = signed_for(encoder.api, caller)?;
        let input = match input {
            Input::Query(parameters) if encoder.api == Api::CloudWatch => {
                let request = cloudwatch::Request::of_query(&name, parameters)?;
                return Box::pin(self.serve_cloudwatch(caller, request, encoder, noted)).await;
            }
            other => other,
        };
        if let Some(span) = span {
            input.destination().into_iter().for_each(|name| span.is_about(name));
        }
        if name == sts::GET_CALLER_IDENTITY {
            *label = sts::GET_CALLER_IDENTITY;
            return sts::get_caller_identity(&caller, encoder);
        }
        let action = match sns::Action::asked_for(&name, &input) {
            Some(action) => Either::Left(action),
            None => Either::Right(self.find_action(&name, &head, encoder.protocol)?),
        };
        let permission;
        (*label, permission) = match action {
            Either::Left(action) => (action.label(), action.permission()),
            Either::Right(action) => (action.name, action.permission()),
        };

        (audited.service, audited.kind) = (encoder.api.as_audited(), Kind::of_action(&name));

        let base_url = &self.base_url(peer, &caller, &head);
        let (path, trace_header) =
            (head.uri.path().to_owned(), header(&head.headers, TRACE_ID).map(str::to_owned));
        // The head keeps the connection's read buffer alive, so it is dropped before a long poll
        // starts.
        drop(head);
        let trace_header = trace_header.as_deref();
        match action {
            Either::Left(action) => {
                let call = qferry_sns::Call {
                    sns: &replica.sns,
                    caller,
                    permission,
                    base_url,
                    trace_header,
                };
                Box::pin(action.answer(&call, input, encoder)).await
            }
            Either::Right(action) => {
                let call = qferry_sqs::Call {
                    sqs: &replica.sqs,
                    caller,
                    permission,
                    base_url,
                    path: &path,
                    trace_header,
                };
                (action.run)(&call, input, encoder).await
            }
        }
    }

    async fn serve_lambda(
        &self,
        caller: Authenticated,
        head: Parts,
        body: Bytes,
        encoder: Encoder,
        noted: &mut Noted<'_>,
    ) -> Result<Response<Body>> {
        let asked = lambda::Action::asked_for(&head);
        asked.iter().for_each(|(action, _)| noted.is_for(action.permission(), Api::Lambda));
        let (caller, (action, resource)) = (signed_for(Api::Lambda, caller)?, asked?);
        action.answer(&self.replica.triggers, caller, &resource, &head, body, encoder).await
    }

    async fn serve_cloudwatch(
        &self,
        caller: Caller,
        request: cloudwatch::Request,
        encoder: Encoder,
        noted: &mut Noted<'_>,
    ) -> Result<Response<Body>> {
        let (access, permission) = (&self.replica.access.load_full(), request.permission);
        noted.is_for(permission, Api::CloudWatch);
        request
            .answer(
                &qferry_cloudwatch::actions::Call {
                    history: &self.replica.history,
                    access,
                    caller,
                    permission,
                },
                encoder,
            )
            .await
    }

    fn base_url(&self, peer: Peer, caller: &Caller, head: &Parts) -> Cow<'_, str> {
        let scheme = if caller.origin.secure { "https://" } else { "http://" };
        match (&self.settings.public_url, header(&head.headers, HOST)) {
            (Some(base), _) => base.trim_end_matches('/').into(),
            (None, Some(host)) => [scheme, host].concat().into(),
            (None, None) => format!("{scheme}{}", peer.local).into(),
        }
    }

    fn authenticate(
        &self,
        origin: Origin,
        protocol: Protocol,
        head: &Parts,
        body: &[u8],
    ) -> Authenticated {
        check_not_a_delivery(&head.headers).map_err(|why| Code::AccessDenied.because(why))?;
        let access = &self.replica.access.load();
        if protocol != Protocol::Json && sns::is_link(head, body) {
            return Ok((Caller::following_a_link(origin), None));
        }
        if !access.is_open() {
            let (caller, api) =
                self.verifier.verify(access, origin, head, body, self.replica.clock.now())?;
            return Ok((caller, Some(api)));
        }
        if is_from_a_web_page(&head.method, &head.headers) {
            let message = "A gateway with no credentials does not take requests from web pages.";
            return Err(Code::AccessDenied.because(message));
        }
        // Without credentials nothing is verified, but a signature still says whom and where it is for.
        let scope = access.accounts.are_declared().then(|| sigv4::unchecked_scope(head)).flatten();
        let (key_id, region) = scope.unzip();
        Ok((Caller { region, ..access.unchecked_caller(key_id.as_deref(), origin) }, None))
    }

    /// Any other text in the place of a key's id could be a secret that was put there by mistake.
    fn configured_key_in(&self, head: &Parts) -> Option<String> {
        let (key_id, _) = sigv4::unchecked_scope(head)?;
        self.replica.access.load().credential(&key_id).is_some().then_some(key_id)
    }

    fn find_action(&self, name: &str, head: &Parts, protocol: Protocol) -> Result<&'static Action> {
        let action = Action::named(name)
            .ok_or_else(|| Code::InvalidAction.because(format!("There is no action {name:?}.")))?;
        // AWS refuses these two actions at a queue's URL. JSON requests are let through, since some
        // clients use a queue's URL as their endpoint.
        if protocol != Protocol::Json && matches!(name, "CreateQueue" | "ListQueues") {
            let mut segments = head.uri.path().rsplit('/').filter(|segment| !segment.is_empty());
            if segments
                .nth(1)
                .is_some_and(|account| self.replica.catalog.accounts.find(account, None).is_ok())
            {
                return Err(
                    Code::InvalidAction.because(format!("{name} is not an action of a queue."))
                );
            }
        }
        Ok(action)
    }
}

/// The service that has this action. For an unknown action, the request's `Version` tells.
fn api_of(action: &str, input: &Input) -> Api {
    if matches!(action, sts::ASSUME_ROLE | sts::GET_CALLER_IDENTITY) {
        return Api::Sts;
    } else if sns::Action::asked_for(action, input).is_some() {
        return Api::Sns;
    }
    match input.parameter("Version") {
        _ if Action::named(action).is_some() => Api::Sqs,
        Some(SNS_VERSION) => Api::Sns,
        Some(STS_VERSION) => Api::Sts,
        Some(cloudwatch::VERSION) => Api::CloudWatch,
        None if matches!(input, Input::Query(_)) && cloudwatch::has_action(action) => {
            Api::CloudWatch
        }
        _ => Api::Sqs,
    }
}

/// Our own copy of the action's name, if there is such an action.
fn known_action(name: &str, input: &Input) -> Option<&'static str> {
    let of_sns = || sns::Action::asked_for(name, input).map(sns::Action::name);
    let of_sts = || [sts::ASSUME_ROLE, sts::GET_CALLER_IDENTITY].into_iter().find(|it| *it == name);
    Action::named(name).map(|action| action.name).or_else(of_sns).or_else(of_sts)
}
