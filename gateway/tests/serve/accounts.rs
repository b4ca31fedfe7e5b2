//! One gateway that serves several accounts and regions, called through the AWS SDKs.

use crate::harness::{Gateway, Install, bodies, eventually, start};
use crate::import::import;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName;
use qferry_conformance::{Credentials, sns_client_with, sqs_client_with};
use serde_json::json;

pub const HOME: &str = "000000000000";
pub const SHOP: &str = "111111111111";
pub const EAST: &str = "us-east-1";
pub const WEST: &str = "eu-west-1";

pub const ACCOUNTS: &str = r#"
    cooldowns = false
    accounts = [
        { id = "111111111111", regions = ["us-east-1", "eu-west-1"] },
        { id = "000000000000", regions = ["eu-west-1"] },
    ]
"#;

const NAMESPACES: [(&str, &str); 4] = [(HOME, EAST), (HOME, WEST), (SHOP, EAST), (SHOP, WEST)];

/// The clients of one key in one region. A key's secret is `<key>-secret`.
pub struct Caller {
    pub sqs: aws_sdk_sqs::Client,
    pub sns: aws_sdk_sns::Client,
}

impl Caller {
    pub fn new(gateway: &Gateway, key: &str, region: &str) -> Self {
        let credentials =
            Credentials { region: region.into(), ..Credentials::new(key, format!("{key}-secret")) };
        Self {
            sqs: sqs_client_with(&gateway.url, &credentials),
            sns: sns_client_with(&gateway.url, &credentials),
        }
    }

    pub async fn create(&self, name: &str) -> String {
        self.sqs.create_queue().queue_name(name).send().await.unwrap().queue_url.unwrap()
    }

    pub async fn set(&self, url: &str, name: &str, value: &str) -> Result<(), String> {
        let request = self.sqs.set_queue_attributes().queue_url(url).attributes(name.into(), value);
        request.send().await.map(drop).map_err(|error| error.message().unwrap().into())
    }

    /// The error code and message of a send that fails.
    pub async fn send(&self, url: &str, body: &str) -> Result<(), String> {
        let sent = self.sqs.send_message().queue_url(url).message_body(body).send().await;
        sent.map(drop).map_err(|it| format!("{}: {}", it.code().unwrap(), it.message().unwrap()))
    }

    pub async fn receive(&self, url: &str, wait: i32) -> Vec<String> {
        let request = self.sqs.receive_message().queue_url(url).max_number_of_messages(10);
        let messages = request.wait_time_seconds(wait).send().await.unwrap().messages;
        messages.into_iter().flatten().map(|message| message.body.unwrap()).collect()
    }
}

pub fn arn_of(service: &str, account: &str, region: &str, name: &str) -> String {
    format!("arn:aws:{service}:{region}:{account}:{name}")
}

fn allowing(principal: serde_json::Value, action: &str, condition: serde_json::Value) -> String {
    let statement = json!({
        "Effect": "Allow", "Principal": principal, "Action": action, "Resource": "*", "Condition": condition
    });
    json!({ "Statement": [statement] }).to_string()
}

#[tokio::test]
async fn the_same_name_is_another_queue_and_topic_in_each_account_and_region() {
    let mut gateway = start(ACCOUNTS).await;
    for (account, region) in NAMESPACES {
        let caller = Caller::new(&gateway, account, region);
        let url = caller.create("orders").await;
        assert_eq!(url, format!("{}/{account}/orders", gateway.url));
        caller.send(&url, &format!("{account} {region}")).await.unwrap();
        let topic = caller.sns.create_topic().name("events").send().await.unwrap().topic_arn;
        assert_eq!(topic.unwrap(), arn_of("sns", account, region, "events"));
    }
    let series = format!(
        r#"qferry_messages_total{{queue="orders",account="{SHOP}",region="{WEST}",event="sent"}}"#
    );
    assert_eq!(gateway.metric(&series).await, 1, "{}", gateway.scrape().await);
    gateway.restart().await;
    for (account, region) in NAMESPACES {
        let caller = Caller::new(&gateway, account, region);
        let urls = caller.sqs.list_queues().send().await.unwrap().queue_urls.unwrap();
        assert_eq!(urls, [format!("{}/{account}/orders", gateway.url)]);
        let request = caller.sqs.get_queue_attributes().queue_url(&urls[0]);
        let read = request.attribute_names(QueueAttributeName::QueueArn).send().await.unwrap();
        let arn = &read.attributes.unwrap()[&QueueAttributeName::QueueArn];
        assert_eq!(*arn, arn_of("sqs", account, region, "orders"));
        assert_eq!(caller.receive(&urls[0], 1).await, [format!("{account} {region}")]);
        let topics = caller.sns.list_topics().send().await.unwrap().topics.unwrap();
        let topics: Vec<_> = topics.into_iter().map(|topic| topic.topic_arn.unwrap()).collect();
        assert_eq!(topics, [arn_of("sns", account, region, "events")]);
    }
}

#[tokio::test]
async fn what_is_not_served_is_refused_and_never_taken_for_another() {
    let gateway = start(ACCOUNTS).await;
    let (home, shop) = (Caller::new(&gateway, HOME, EAST), Caller::new(&gateway, SHOP, EAST));
    let (url, theirs) = (home.create("orders").await, shop.create("orders").await);
    let elsewhere = Caller::new(&gateway, SHOP, "ap-south-1");
    let refusal = elsewhere.send(&theirs, "m").await.unwrap_err();
    assert!(refusal.contains("ap-south-1"), "{refusal}");
    assert!(elsewhere.sqs.create_queue().queue_name("orders").send().await.is_err());
    assert!(home.send(&url.replace(HOME, "222222222222"), "m").await.is_err());
    // As on AWS, a dead-letter queue is in its source's account and region.
    for (account, region) in [(SHOP, EAST), (HOME, WEST)] {
        Caller::new(&gateway, account, region).create("dead").await;
        let target = arn_of("sqs", account, region, "dead");
        let policy = json!({ "deadLetterTargetArn": target, "maxReceiveCount": 1 }).to_string();
        home.create("dead").await;
        home.set(&url, "RedrivePolicy", &policy).await.unwrap_err();
    }
    assert_eq!((home.receive(&url, 0).await, shop.receive(&theirs, 0).await), (vec![], vec![]));
}

const KEYS: &str = r#"credentials = [
    { access_key_id = "home", secret_access_key = "home-secret" },
    { access_key_id = "shop", secret_access_key = "shop-secret", principal = "arn:aws:iam::111111111111:user/app" },
]"#;

#[tokio::test]
async fn another_account_needs_the_queues_policy() {
    let gateway = start(&format!("{ACCOUNTS}{KEYS}")).await;
    let (home, shop) = (Caller::new(&gateway, "home", WEST), Caller::new(&gateway, "shop", WEST));
    let url = shop.create("orders").await;
    assert!(url.contains(SHOP), "{url}");
    assert!(home.send(&url, "early").await.unwrap_err().starts_with("AccessDenied"));
    let only_in = |region| json!({ "StringEquals": { "aws:RequestedRegion": region } });
    for (region, is_allowed) in [(EAST, false), (WEST, true)] {
        let policy = allowing(json!({ "AWS": HOME }), "sqs:SendMessage", only_in(region));
        shop.set(&url, "Policy", &policy).await.unwrap();
        assert_eq!(home.send(&url, region).await.is_ok(), is_allowed);
    }
    assert!(home.sqs.delete_queue().queue_url(&url).send().await.is_err());
    assert_eq!(shop.receive(&url, 1).await, [WEST]);
}

#[tokio::test]
async fn a_topic_delivers_to_another_account_and_region_by_the_queues_policy() {
    let gateway = start(&format!("{ACCOUNTS}{KEYS}")).await;
    let (home, shop) = (Caller::new(&gateway, "home", EAST), Caller::new(&gateway, "shop", WEST));
    let topic = home.sns.create_topic().name("events").send().await.unwrap().topic_arn.unwrap();
    let (namesake, url) = (home.create("inbox").await, shop.create("inbox").await);
    let policy = allowing(json!({ "AWS": SHOP }), "sns:Subscribe", json!({}));
    let set = home.sns.set_topic_attributes().topic_arn(&topic).attribute_name("Policy");
    set.attribute_value(policy).send().await.unwrap();
    // A subscription is made in its topic's region.
    let subscribe = Caller::new(&gateway, "shop", EAST).sns.subscribe().topic_arn(&topic);
    let subscribe = subscribe.protocol("sqs").endpoint(arn_of("sqs", SHOP, WEST, "inbox"));
    subscribe.attributes("RawMessageDelivery", "true").send().await.unwrap();
    let from = |topic: &str| {
        let condition = json!({ "ArnEquals": { "aws:SourceArn": topic } });
        allowing(json!({ "Service": "sns.amazonaws.com" }), "sqs:SendMessage", condition)
    };
    let publish = async |body| home.sns.publish().topic_arn(&topic).message(body).send().await;

    shop.set(&url, "Policy", &from(&arn_of("sns", HOME, WEST, "events"))).await.unwrap();
    publish("denied").await.unwrap();
    eventually(async || {
        let dropped = |line: &str| line.contains(r#"event="dropped""#) && line.ends_with(" 1");
        gateway.scrape().await.lines().any(dropped)
    })
    .await;
    shop.set(&url, "Policy", &from(&topic)).await.unwrap();
    publish("allowed").await.unwrap();
    assert_eq!(shop.receive(&url, 20).await, ["allowed"]);
    assert_eq!(home.receive(&namesake, 0).await, [""; 0]);
}

#[tokio::test]
async fn what_was_stored_stays_at_home_and_an_account_that_is_dropped_keeps_its_queues() {
    let mut gateway = start("").await;
    gateway.create("orders", json!({})).await;
    gateway.send("orders", "from before").await;
    gateway.install.configure(ACCOUNTS);
    gateway.restart().await;
    let shop = Caller::new(&gateway, SHOP, EAST);
    assert!(shop.sqs.get_queue_url().queue_name("orders").send().await.is_err());
    assert_eq!(bodies(&gateway.receive("orders", 1).await), ["from before"]);
    shop.send(&shop.create("orders").await, "theirs").await.unwrap();
    gateway.install.configure("");
    gateway.restart().await;
    assert!(gateway.log().contains(&arn_of("sqs", SHOP, EAST, "orders")), "{}", gateway.log());
    let url = format!("{}/{SHOP}/orders", gateway.url);
    assert!(gateway.try_send(&url, "astray").await.is_err());
    gateway.install.configure(ACCOUNTS);
    gateway.restart().await;
    assert_eq!(Caller::new(&gateway, SHOP, EAST).receive(&url, 1).await, ["theirs"]);
}

#[tokio::test]
async fn routes_and_declarations_can_name_an_account_and_a_region() {
    let config = format!(
        r#"{ACCOUNTS}
        backends.other = {{ kind = "sqlite", data_dir = "other" }}
        routes = [
            {{ match = "*", account = "{SHOP}", region = "{WEST}", backend = "other" }},
            {{ match = "*", backend = "local" }},
        ]
        queues = [{{ name = "inbox" }}, {{ name = "inbox", account = "{SHOP}", region = "{WEST}" }}]
        [[topics]]
        name = "events"
        account = "{SHOP}"
        subscriptions = [{{ protocol = "sqs", endpoint = "arn:aws:sqs:{WEST}:{SHOP}:inbox" }}]
        "#
    );
    let install = Install::new("");
    install
        .configure(&config.replace("\"other\" }\n", &format!("{:?} }}\n", install.path("other"))));
    let gateway = install.start().await;
    let backend_of = async |queue: &str| {
        let url = format!("{}/api/queues/{queue}", gateway.admin_url());
        let text = gateway.http.get(url).send().await.unwrap().text().await.unwrap();
        serde_json::from_str::<serde_json::Value>(&text).unwrap()["queue"]["backend"].take()
    };
    assert_eq!(backend_of("inbox").await, "local");
    assert_eq!(backend_of(&arn_of("sqs", SHOP, WEST, "inbox")).await, "other");
    let publish = Caller::new(&gateway, SHOP, EAST).sns.publish().message("hello");
    publish.topic_arn(arn_of("sns", SHOP, EAST, "events")).send().await.unwrap();
    let url = format!("{}/{SHOP}/inbox", gateway.url);
    assert!(Caller::new(&gateway, SHOP, WEST).receive(&url, 20).await[0].contains("hello"));
}

#[tokio::test]
async fn an_import_keeps_each_origin_in_its_own_account_and_region() {
    let origin = start(ACCOUNTS).await;
    let mut config = ACCOUNTS.to_owned();
    for (index, (account, region)) in NAMESPACES.into_iter().enumerate() {
        let caller = Caller::new(&origin, account, region);
        caller.send(&caller.create("orders").await, &format!("{account} {region}")).await.unwrap();
        caller.sns.create_topic().name("events").send().await.unwrap();
        config +=
            &format!("backends.origin{index} = {}\n", origin_settings(&origin, account, region));
    }
    let gateway = start(&config).await;
    for (index, (account, region)) in NAMESPACES.into_iter().enumerate() {
        let (code, report) = import(&gateway, &format!("--from origin{index}")).await;
        assert_eq!(code, 0, "{report}");
        let (caller, url) =
            (Caller::new(&gateway, account, region), format!("{}/{account}/orders", gateway.url));
        assert_eq!(caller.receive(&url, 5).await, [format!("{account} {region}")]);
        assert_eq!(caller.sns.list_topics().send().await.unwrap().topics().len(), 1);
    }
}

/// An `aws` backend that is one account and region of `origin`, a gateway with no credentials.
pub fn origin_settings(origin: &Gateway, account: &str, region: &str) -> String {
    format!(
        "{{ kind = 'aws', endpoint = '{}', region = '{region}', access_key_id = '{account}', \
         secret_access_key = 'any' }}",
        origin.url
    )
}
