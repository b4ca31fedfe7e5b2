//! Proves from outside what an SQS endpoint really does.
//!
//! This library is internal to qferry. Its API may change in any release; the command line and
//! the report formats may not.

pub mod bench;
pub mod drill;
pub mod fixture;
mod lean;
pub mod process;
pub mod report;
pub mod run;
mod sdk;
pub mod trial;

pub use process::{GatewayCommand, GatewayProcess};
pub use sdk::{Credentials, sns_client_with, sqs_client, sqs_client_with};
