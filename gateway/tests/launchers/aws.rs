//! A second gateway that stands in for SQS, and checks each signature. No AWS account answers here.

use super::{Launcher, Running, TimeSource};
use qferry_conformance::{Credentials, GatewayCommand, sqs_client_with};
use qferry_profiles::Card;
use qferry_servers::aws_settings;

pub const LAUNCHER: Launcher = Launcher {
    clock: TimeSource::Service,
    refusals: |_| Some(0),
    replicas: 2,
    ..Launcher::new("aws", |card| Box::pin(start(card)))
};

async fn start(_: &Card) -> Running {
    let folder = tempfile::TempDir::new().unwrap();
    let config = folder.path().join("qferry.toml");
    let key = "credentials = [{ access_key_id = 'origin', secret_access_key = 'origin-secret' }]";
    std::fs::write(&config, key).unwrap();
    let origin =
        GatewayCommand::new(env!("CARGO_BIN_EXE_qferry"), folder.path().join("origin.log"));
    let origin = origin.config(config).data_dir(folder.path().join("data")).start().await.unwrap();

    let client = sqs_client_with(origin.endpoint(), &Credentials::new("origin", "origin-secret"));
    let nothing_is_left = async move {
        let left = client.list_queues().send().await.unwrap();
        assert_eq!(left.queue_urls(), [""; 0], "the queues that qferry made are deleted");
    };
    Running {
        after_drill: Some(Box::pin(nothing_is_left)),
        ..Running::relayed(aws_settings(origin.endpoint()), (origin, folder), |_| ())
    }
}
