//! The errors that a caller sees. Codes and statuses are AWS's; the wording is ours.

use http::StatusCode;
use qferry_contract::ErrorKind;
use qferry_profiles::Refusal;
use std::fmt::Display;

pub type Result<T> = std::result::Result<T, ApiError>;

/// A message may quote what the caller sent, which can be megabytes.
const MAX_MESSAGE_CHARS: usize = 600;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
    pub message: String,
    pub may_have_happened: bool,
}

macro_rules! codes {
    ($($name:ident => $status:literal, $json_type:expr, $query_code:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code { $($name),* }

        impl Code {
            pub fn status(self) -> StatusCode {
                let status = match self { $(Self::$name => $status),* };
                StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
            }

            /// `__type` in the JSON protocol.
            pub fn json_type(self) -> &'static str {
                match self { $(Self::$name => $json_type),* }
            }

            /// `Code` in the Query protocol and in a batch's failed entries.
            pub fn query_code(self) -> &'static str {
                match self { $(Self::$name => $query_code),* }
            }
        }
    };
}

macro_rules! sqs {
    ($name:literal) => {
        concat!("com.amazonaws.sqs#", $name)
    };
}
macro_rules! common {
    ($name:literal) => {
        concat!("com.amazon.coral.service#", $name)
    };
}
macro_rules! legacy {
    ($name:literal) => {
        concat!("AWS.SimpleQueueService.", $name)
    };
}

codes! {
    QueueDoesNotExist => 400, sqs!("QueueDoesNotExist"), legacy!("NonExistentQueue");
    QueueNameExists => 400, sqs!("QueueNameExists"), "QueueAlreadyExists";
    QueueDeletedRecently => 400, sqs!("QueueDeletedRecently"), legacy!("QueueDeletedRecently");
    PurgeInProgress => 403, sqs!("PurgeQueueInProgress"), legacy!("PurgeQueueInProgress");
    EmptyBatch => 400, sqs!("EmptyBatchRequest"), legacy!("EmptyBatchRequest");
    TooManyEntries => 400, sqs!("TooManyEntriesInBatchRequest"),
        legacy!("TooManyEntriesInBatchRequest");
    EntryIdsNotDistinct => 400, sqs!("BatchEntryIdsNotDistinct"),
        legacy!("BatchEntryIdsNotDistinct");
    InvalidEntryId => 400, sqs!("InvalidBatchEntryId"), legacy!("InvalidBatchEntryId");
    BatchTooLong => 400, sqs!("BatchRequestTooLong"), legacy!("BatchRequestTooLong");
    InvalidMessageContents => 400, sqs!("InvalidMessageContents"), "InvalidMessageContents";
    InvalidAttributeName => 400, sqs!("InvalidAttributeName"), "InvalidAttributeName";
    InvalidAttributeValue => 400, sqs!("InvalidAttributeValue"), "InvalidAttributeValue";
    InvalidReceiptHandle => 404, sqs!("ReceiptHandleIsInvalid"), "ReceiptHandleIsInvalid";
    MessageNotInflight => 400, sqs!("MessageNotInflight"), legacy!("MessageNotInflight");
    OverLimit => 403, sqs!("OverLimit"), "OverLimit";
    InvalidAddress => 404, sqs!("InvalidAddress"), "InvalidAddress";
    Unsupported => 400, sqs!("UnsupportedOperation"), legacy!("UnsupportedOperation");
    ResourceNotFound => 404, sqs!("ResourceNotFoundException"), "ResourceNotFoundException";
    InvalidParameter => 400, common!("InvalidParameterValueException"), "InvalidParameterValue";
    MissingParameter => 400, common!("MissingRequiredParameterException"), "MissingParameter";
    InvalidAction => 400, common!("UnknownOperationException"), "InvalidAction";
    MalformedJson => 400, common!("SerializationException"), "MalformedInput";
    MalformedQuery => 400, common!("SerializationException"), "MalformedQueryString";
    RequestTooLarge => 413, common!("RequestEntityTooLargeException"), "RequestEntityTooLarge";
    RequestTimeout => 408, common!("RequestTimeoutException"), "RequestTimeout";
    MissingSignature => 403, common!("MissingAuthenticationTokenException"),
        "MissingAuthenticationToken";
    IncompleteSignature => 400, common!("IncompleteSignatureException"), "IncompleteSignature";
    WrongSignature => 403, common!("InvalidSignatureException"), "SignatureDoesNotMatch";
    RequestExpired => 403, common!("RequestExpired"), "RequestExpired";
    UnknownKey => 403, common!("UnrecognizedClientException"), "InvalidClientTokenId";
    ExpiredSession => 403, common!("ExpiredTokenException"), "ExpiredToken";
    AccessDenied => 403, common!("AccessDeniedException"), "AccessDenied";
    Internal => 500, common!("InternalFailure"), "InternalFailure";
    Unavailable => 503, common!("ServiceUnavailableException"), "ServiceUnavailable";
    // STS and SNS speak only the Query protocol.
    InvalidIdentityToken => 400, "", "InvalidIdentityToken";
    ExpiredIdentityToken => 400, "", "ExpiredTokenException";
    IssuerUnreachable => 400, "", "IDPCommunicationError";
    Validation => 400, common!("ValidationException"), "ValidationError";
    SnsInvalidParameter => 400, "", "InvalidParameter";
    SnsInvalidAttribute => 400, "", "ParameterValueInvalid";
    SnsInvalidState => 400, "", "InvalidState";
    SnsNotFound => 404, "", "NotFound";
    SnsResourceNotFound => 404, "", "ResourceNotFound";
    SnsUnauthorized => 403, "", "AuthorizationError";
    SnsTooManySubscriptions => 403, "", "SubscriptionLimitExceeded";
    SnsTooManyFilters => 403, "", "FilterPolicyLimitExceeded";
    SnsTooManyTags => 400, "", "TagLimitExceeded";
    SnsEmptyBatch => 400, "", "EmptyBatchRequest";
    SnsTooManyEntries => 400, "", "TooManyEntriesInBatchRequest";
    SnsEntryIdsNotDistinct => 400, "", "BatchEntryIdsNotDistinct";
    SnsInvalidEntryId => 400, "", "InvalidBatchEntryId";
    SnsBatchTooLong => 400, "", "BatchRequestTooLong";
    SnsInternal => 500, "", "InternalError";

    // Lambda's and CloudWatch's.
    ResourceConflict => 409, common!("ResourceConflictException"), "ResourceConflictException";
    ResourceInUse => 400, common!("ResourceInUseException"), "ResourceInUseException";
    InvalidCombination => 400, common!("InvalidParameterCombinationException"), "InvalidParameterCombination";
    InvalidNextToken => 400, common!("InvalidNextToken"), "InvalidNextToken";
}

impl ApiError {
    /// The error as SNS gives it, for the rules that it shares with SQS.
    pub fn in_sns(self) -> Self {
        let code = match self.code {
            Code::InvalidParameter
            | Code::MissingParameter
            | Code::InvalidAttributeName
            | Code::InvalidAttributeValue
            | Code::InvalidMessageContents
            | Code::OverLimit
            | Code::Unsupported => Code::SnsInvalidParameter,
            Code::QueueDoesNotExist => {
                return Code::SnsNotFound.because("The topic no longer exists.");
            }
            Code::AccessDenied => Code::SnsUnauthorized,
            Code::EmptyBatch => Code::SnsEmptyBatch,
            Code::TooManyEntries => Code::SnsTooManyEntries,
            Code::EntryIdsNotDistinct => Code::SnsEntryIdsNotDistinct,
            Code::InvalidEntryId => Code::SnsInvalidEntryId,
            Code::BatchTooLong => Code::SnsBatchTooLong,
            Code::Internal => Code::SnsInternal,
            same => same,
        };
        Self { code, ..self }
    }
}

impl Code {
    pub fn because(self, message: impl Display) -> ApiError {
        let mut message = message.to_string();
        if let Some((cut, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(cut.., "...");
        }
        ApiError { code: self, message, may_have_happened: false }
    }

    pub fn of(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Fenced => Self::QueueDoesNotExist,
            ErrorKind::Refused => Self::Unsupported,
            ErrorKind::Failed => Self::Internal,
            _ => Self::Unavailable,
        }
    }

    /// Whether it says that the caller could not be authenticated, or may not make the call.
    pub fn is_denial(self) -> bool {
        matches!(
            self,
            Self::MissingSignature
                | Self::IncompleteSignature
                | Self::WrongSignature
                | Self::RequestExpired
                | Self::UnknownKey
                | Self::ExpiredSession
                | Self::AccessDenied
                | Self::InvalidIdentityToken
                | Self::ExpiredIdentityToken
                | Self::SnsUnauthorized
        )
    }

    pub fn is_senders_fault(self) -> bool {
        self.status().is_client_error()
    }
}

pub fn invalid(message: impl Display) -> ApiError {
    Code::InvalidParameter.because(message)
}

/// An empty text counts as missing, as it does on AWS.
pub fn required(parameter: &str, value: Option<String>) -> Result<String> {
    value.filter(|text| !text.is_empty()).ok_or_else(|| missing(parameter))
}

pub fn missing(parameter: &str) -> ApiError {
    Code::MissingParameter.because(format!("The request needs a value for {parameter}."))
}

impl ApiError {
    /// The error for a call that asks for more than its queue's profile offers.
    pub fn refused(refusal: &Refusal) -> Self {
        Code::Unsupported.because(format!("This queue's {refusal}."))
    }
}

/// The caller is not told the cause, which may name hosts and paths. That is logged where it
/// happens.
impl From<qferry_contract::Error> for ApiError {
    fn from(error: qferry_contract::Error) -> Self {
        let message = match error.kind {
            ErrorKind::Fenced => "The specified queue does not exist any longer.",
            ErrorKind::Refused => &format!("This queue's backend refuses: {}.", error.message),
            ErrorKind::Full => "The store is full.",
            ErrorKind::Conflict | ErrorKind::Unavailable => {
                "The store is busy or out of reach. Try again."
            }
            ErrorKind::Unusable => "This gateway cannot use the store. Its log says why.",
            ErrorKind::Failed => "The store failed. The gateway's log says why.",
        };
        let effect = if error.may_have_happened { " The call may have taken effect." } else { "" };
        let told = Code::of(error.kind).because(format!("{message}{effect}"));
        Self { may_have_happened: error.may_have_happened, ..told }
    }
}
