"""Email to a real SMTP server. Its port is in the configuration, so these tests start $GATEWAY themselves."""

import email
import email.policy
import json
import os
import re
import select
import subprocess
from queue import Queue
from urllib.request import urlopen

import pytest
from aiosmtpd.controller import Controller
from servers import free_ports

READER = "reader@example.test"
TIMEOUT = 30


class Inbox:
    def __init__(self):
        self.envelopes = Queue()
        (self.port,) = free_ports(1)

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.put(envelope)
        return "250 OK"

    def next(self):
        envelope = self.envelopes.get(timeout=TIMEOUT)
        assert envelope.rcpt_tos == [READER]
        return email.message_from_bytes(envelope.content, policy=email.policy.default)


@pytest.fixture(scope="module")
def inbox():
    inbox = Inbox()
    server = Controller(inbox, hostname="127.0.0.1", port=inbox.port, server_hostname="localhost")
    server.start()
    yield inbox
    server.stop()


@pytest.fixture(scope="module")
def endpoint(inbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    (folder / "qferry.toml").write_text(
        f"credentials = [{{ access_key_id = '{key}', secret_access_key = '{secret}' }}]\n"
        f"sns.email = {{ url = 'smtp://127.0.0.1:{inbox.port}', from = 'topics@example.test' }}\n"
    )
    command = [os.environ["GATEWAY"], "serve", "--listen=127.0.0.1:0", "--data-dir=data", "--config=qferry.toml"]
    own = {"QFERRY_ADMIN_LISTEN": "127.0.0.1:0"}
    with subprocess.Popen(command, cwd=folder, env=own, stdout=subprocess.PIPE, text=True) as gateway:
        try:
            assert select.select([gateway.stdout], [], [], TIMEOUT)[0], "the gateway did not start"
            yield gateway.stdout.readline().removeprefix("listening on ").strip()
        finally:
            gateway.kill()


@pytest.fixture
def sns(connect):
    return connect("sns")


@pytest.fixture
def topic(sns, prefix):
    return sns.create_topic(Name=prefix + "news")["TopicArn"]


@pytest.fixture
def follow(endpoint):
    """Visits a mail's link for an action, unsigned, as a browser would."""

    def follow(mail, action):
        (link,) = re.findall(rf'{re.escape(endpoint)}/\?Action={action}&[^\s"]+', mail.get_content())
        urlopen(link, timeout=TIMEOUT).close()

    return follow


@pytest.fixture
def subscribe(sns, topic, inbox, follow):
    def subscribe(protocol):
        answer = sns.subscribe(TopicArn=topic, Protocol=protocol, Endpoint=READER)
        assert answer["SubscriptionArn"] == "pending confirmation"
        sns.publish(TopicArn=topic, Message="before the confirmation")
        follow(inbox.next(), "ConfirmSubscription")

    return subscribe


def test_a_reader_gets_mail_between_confirming_and_leaving(sns, topic, inbox, subscribe, follow):
    subscribe("email")
    sns.publish(TopicArn=topic, Subject="Zażółć", Message="first line\n.\nlast line 🚢")
    mail = inbox.next()
    assert (mail["From"], mail["To"], mail["Subject"]) == ("topics@example.test", READER, "Zażółć")
    assert mail.get_content().splitlines()[:3] == ["first line", ".", "last line 🚢"]
    follow(mail, "Unsubscribe")
    assert sns.get_topic_attributes(TopicArn=topic)["Attributes"]["SubscriptionsConfirmed"] == "0"
    assert "Action=ConfirmSubscription" in inbox.next().get_content()


def test_email_json_carries_the_envelope(sns, topic, inbox, subscribe):
    subscribe("email-json")
    sent = sns.publish(TopicArn=topic, Message="hello")
    envelope = json.loads(inbox.next().get_content())
    assert (envelope["MessageId"], envelope["Message"]) == (sent["MessageId"], "hello")


def test_no_subject_or_name_adds_a_header(sns, topic, inbox, subscribe):
    subscribe("email")
    added = "Bcc: other@example.test"
    for line_break in ("\r\n", "\n", "\r"):
        with pytest.raises(sns.exceptions.InvalidParameterException):
            sns.publish(TopicArn=topic, Subject=f"Hello{line_break}{added}", Message="refused")
        with pytest.raises(sns.exceptions.InvalidParameterException):
            sns.set_topic_attributes(
                TopicArn=topic, AttributeName="DisplayName", AttributeValue=f"News{line_break}{added}"
            )
    # Neither is a control character, though a careless reader takes each for a line break.
    for subject in (f"Hello\u2028{added}", f"=?utf-8?q?Hello=0D=0A?= {added}"):
        sns.publish(TopicArn=topic, Subject=subject, Message="accepted")
        mail = inbox.next()
        assert mail.get_content().startswith("accepted")
        assert "Bcc" not in mail
