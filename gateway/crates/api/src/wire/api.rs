//! Which of AWS's services a request is meant for. They all share one listener.

use super::request::header;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use qferry_engine::audit::Service;
use qferry_rules::error::{Code, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Sqs,
    Sns,
    Sts,
    Lambda,
    CloudWatch,
}

impl Api {
    /// By the name that a signature's scope has for it.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Sqs, Self::Sns, Self::Sts, Self::Lambda, Self::CloudWatch]
            .into_iter()
            .find(|api| api.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Sqs => "sqs",
            Self::Sns => "sns",
            Self::Sts => "sts",
            Self::Lambda => "lambda",
            Self::CloudWatch => "monitoring",
        }
    }

    pub fn as_audited(self) -> Service {
        match self {
            Self::Sqs => Service::Sqs,
            Self::Sns => Service::Sns,
            Self::Sts => Service::Sts,
            Self::Lambda => Service::Lambda,
            Self::CloudWatch => Service::CloudWatch,
        }
    }

    pub fn namespace(self) -> &'static str {
        match self {
            Self::Sqs => "http://queue.amazonaws.com/doc/2012-11-05/",
            Self::Sns => "http://sns.amazonaws.com/doc/2010-03-31/",
            Self::Sts => "https://sts.amazonaws.com/doc/2011-06-15/",
            Self::CloudWatch => "http://monitoring.amazonaws.com/doc/2010-08-01/",
            // It never answers in XML.
            Self::Lambda => "",
        }
    }

    /// The service that the signature names, before that is checked. It decides the format of an
    /// error until the action is known.
    pub fn hinted_by(headers: &HeaderMap) -> Self {
        let scope = header(headers, AUTHORIZATION).and_then(|it| it.split_once("/aws4_request"));
        scope.and_then(|(start, _)| Self::named(start.rsplit('/').next()?)).unwrap_or(Self::Sqs)
    }

    /// A signing key that was derived for one service must not open another.
    pub fn check_scope(self, signed_for: Option<Self>) -> Result<()> {
        match signed_for.filter(|signed_for| *signed_for != self) {
            None => Ok(()),
            Some(other) => Err(Code::WrongSignature.because(format!(
                "The signature is scoped to the service {}, and this is an action of {}.",
                other.name(),
                self.name()
            ))),
        }
    }
}
