# promtool test rules alerts.test.yaml.
rule_files: [alerts.yaml]
tests:
  - name: a healthy gateway raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="qferry",instance="a"}', values: 1x60}
      - {series: 'up{job="qferry",instance="b"}', values: 0x60}
      - {series: 'qferry_passive{job="qferry"}', values: 1x2 0x57}
      - {series: 'qferry_log_lines_dropped_total{job="qferry",instance="a"}', values: 0x60}
      - {series: 'qferry_backend_failures_total{job="qferry",backend="main"}', values: 0x26 3x33}
      - {series: 'qferry_requests_total{job="qferry",code="OK"}', values: 0+1000x60}
      - {series: 'qferry_requests_total{job="qferry",code="AccessDenied"}', values: 0+500x60}
      - {series: 'qferry_requests_total{job="qferry",code="ServiceUnavailable"}', values: 0+1x60}
      - {series: 'qferry_backend_duration_seconds_bucket{job="qferry",backend="main",calls="others",le="8.192"}', values: 0x60}
      - {series: 'qferry_backend_duration_seconds_bucket{job="qferry",backend="main",calls="others",le="+Inf"}', values: 0+9x60}
      - {series: 'qferry_oldest_message_age_seconds{job="qferry",queue="q"}', values: 900x60}
      - {series: 'qferry_dead_letters{job="qferry",queue="dead"}', values: 0x60}
      - {series: 'qferry_messages_total{job="qferry",queue="q",event="deleted"}', values: 0+50x60}
      - {series: 'qferry_messages_total{job="qferry",queue="q",event="expired"}', values: 4x60}
      - {series: 'qferry_notifications_total{job="qferry",topic="t",event="retried"}', values: 0+5x60}
      - {series: 'qferry_refusals_total{job="qferry",profile="p",reason="delay"}', values: 0x25 1x34}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 45m, exp_samples: []}

  - name: every replica is down, and then gone
    interval: 1m
    input_series:
      - {series: 'up{job="qferry",instance="a"}', values: 1 0x5 stale}
    alert_rule_test:
      - alertname: QferryDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: qferry, severity: critical}
            exp_annotations: {summary: No qferry replica answers.}
      - alertname: QferryDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No qferry replica answers.}

  - name: a backend is in trouble
    interval: 1m
    input_series:
      - {series: 'qferry_backend_failures_total{backend="main"}', values: 0+12x20}
      - {series: 'qferry_requests_total{code="OK"}', values: 0+90x20}
      - {series: 'qferry_requests_total{code="ServiceUnavailable"}', values: 0+10x20}
      - {series: 'qferry_backend_duration_seconds_bucket{backend="main",calls="writes",le="1.024"}', values: 0+90x20}
      - {series: 'qferry_backend_duration_seconds_bucket{backend="main",calls="writes",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: QferryBackendFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {backend: main, severity: critical}
            exp_annotations: {summary: Calls on backend main keep failing. The gateway's log says why.}
      - alertname: QferryRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 10% of requests get a 5xx.}
      - alertname: QferryBackendSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {backend: main, severity: warning}
            exp_annotations: {summary: One write in a hundred takes over a second on backend main.}

  - name: replicas do not multiply dead letters, whose age is no second alert
    interval: 1m
    input_series:
      - {series: 'qferry_oldest_message_age_seconds{queue="q"}', values: 2000+60x10}
      - {series: 'qferry_oldest_message_age_seconds{queue="dead"}', values: 2000+60x10}
      - {series: 'qferry_dead_letters{queue="dead",instance="a"}', values: 3x10}
      - {series: 'qferry_dead_letters{queue="dead",instance="b"}', values: 3x10}
    alert_rule_test:
      - alertname: QferryMessagesWaiting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {queue: q, severity: warning}
            exp_annotations: {summary: A message has been in q for over half an hour.}
      - alertname: QferryDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {queue: dead, severity: warning}
            exp_annotations: {summary: dead holds 3 dead letters.}

  - name: a single loss is seen, also as the first sample of its series
    interval: 1m
    input_series:
      - {series: 'qferry_messages_total{queue="q",event="set_aside"}', values: 0x20 1x9}
      - {series: 'qferry_messages_total{queue="idle",event="expired"}', values: _x20 1x9}
      - {series: 'qferry_notifications_total{topic="t",event="dropped"}', values: _x20 1x9}
    alert_rule_test:
      - alertname: QferryMessagesLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {queue: q, event: set_aside, severity: critical}
            exp_annotations: {summary: Messages left q without being deleted by a consumer (set_aside).}
          - exp_labels: {queue: idle, event: expired, severity: critical}
            exp_annotations: {summary: Messages left idle without being deleted by a consumer (expired).}
      - alertname: QferryNotificationsDropped
        eval_time: 25m
        exp_alerts:
          - exp_labels: {topic: t, severity: critical}
            exp_annotations: {summary: Topic t gave up on a subscriber that has no dead-letter queue.}

  - name: refusals go on
    interval: 1m
    input_series:
      - {series: 'qferry_refusals_total{profile="pubsub-classic",reason="counts"}', values: 0+2x20}
    alert_rule_test:
      - alertname: QferryCallsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {profile: pubsub-classic, reason: counts, severity: warning}
            exp_annotations: {summary: Clients keep asking pubsub-classic for what it does not offer (counts).}

  - name: a restored copy is left passive, and its log unread
    interval: 1m
    input_series:
      - {series: qferry_passive, values: 1x20}
      - {series: 'qferry_log_lines_dropped_total{instance="a"}', values: 0+7x20}
    alert_rule_test:
      - alertname: QferryPassive
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: This gateway moves and delivers nothing outside until `qferry activate`.}
      - alertname: QferryLogLinesDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: Nothing reads the log of a fast enough.}
  - name: a configuration is not in effect, and audit records are lost
    interval: 1m
    input_series:
      - {series: 'qferry_reload_failing{instance="a"}', values: 1x40}
      - {series: 'qferry_reload_failing{instance="corrected"}', values: 1x7 0x32}
      - {series: qferry_declarations_waiting, values: 2x40}
      - {series: 'qferry_audit_lines_dropped_total{instance="a"}', values: 0+7x40}
    alert_rule_test:
      - alertname: QferryReloadFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "The configuration of a has errors, and is not in effect."}
      - alertname: QferryDeclarationsWaiting
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Some declared queues or topics are not as the configuration says.}
      - alertname: QferryAuditLinesDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: The audit log of a is losing records.}

  - name: a Pub/Sub subscription is deleted, and another cannot be checked
    interval: 1m
    input_series:
      - {series: 'qferry_backend_level{job="qferry",backend="events",level="lost_subscriptions"}', values: 0x4 1x20}
      - {series: 'qferry_backend_level{job="qferry",backend="events",level="unchecked_subscriptions"}', values: 1x25}
    alert_rule_test:
      - {alertname: QferrySubscriptionLost, eval_time: 4m, exp_alerts: []}
      - alertname: QferrySubscriptionLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: qferry, backend: events, severity: critical}
            exp_annotations: {summary: "A queue on backend events has lost its Pub/Sub subscription, and its sends fail."}
      - {alertname: QferrySubscriptionsUnchecked, eval_time: 11m, exp_alerts: []}
      - alertname: QferrySubscriptionsUnchecked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: qferry, backend: events, severity: warning}
            exp_annotations: {summary: "Backend events cannot check its Pub/Sub subscriptions, so a deleted one would go unnoticed."}

  - name: one trigger keeps failing, and another recovers
    interval: 1m
    input_series:
      - {series: 'qferry_trigger_failing{queue="uploads",function="resize"}', values: 1x20}
      - {series: 'qferry_trigger_failing{queue="orders",function="bill"}', values: 1x5 0x15}
    alert_rule_test:
      - alertname: QferryTriggerFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {queue: uploads, function: resize, severity: critical}
            exp_annotations: {summary: The trigger of resize on uploads keeps failing.}
