# Prometheus rules. They expect the gateways to be scraped under a job whose name has `qferry` in it.
# Every replica reports a queue's depth, so depths take `max`, and counters take `sum`.
groups:
  - name: qferry
    rules:
      - alert: QferryDown
        expr: max by (job) (up{job=~".*qferry.*"}) == 0 or absent(up{job=~".*qferry.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No qferry replica answers.

      - alert: QferryBackendFailing
        expr: sum by (job, backend) (increase(qferry_backend_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls on backend {{ $labels.backend }} keep failing. The gateway's log says why.

      - alert: QferryRequestsFailing
        expr: |
          sum by (job) (rate(qferry_requests_total{code=~"ServiceUnavailable|InternalFailure"}[5m]))
            / sum by (job) (rate(qferry_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx."

      - alert: QferryBackendSlow
        expr: |
          histogram_quantile(0.99, sum by (job, backend, le) (
            rate(qferry_backend_duration_seconds_bucket{calls="writes"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One write in a hundred takes over a second on backend {{ $labels.backend }}.

      - alert: QferryMessagesWaiting
        expr: |
          max by (job, account, region, queue) (qferry_oldest_message_age_seconds) > 1800
            unless on (job, account, region, queue) qferry_dead_letters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A message has been in {{ $labels.queue }} for over half an hour.

      - alert: QferryDeadLetters
        expr: max by (job, account, region, queue) (qferry_dead_letters) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} holds {{ $value }} dead letters."

      # A series can start above zero, where `increase` sees nothing: the second half catches that.
      - alert: QferryMessagesLost
        expr: |
          sum by (job, account, region, queue, event) (
            increase(qferry_messages_total{event=~"expired|set_aside"}[15m]) > 0
              or (qferry_messages_total{event=~"expired|set_aside"} > 0 unless qferry_messages_total offset 15m))
        labels: {severity: critical}
        annotations:
          summary: Messages left {{ $labels.queue }} without being deleted by a consumer ({{ $labels.event }}).

      - alert: QferrySubscriptionLost
        expr: max by (job, backend) (qferry_backend_level{level="lost_subscriptions"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A queue on backend {{ $labels.backend }} has lost its Pub/Sub subscription, and its sends fail.

      - alert: QferrySubscriptionsUnchecked
        expr: max by (job, backend) (qferry_backend_level{level="unchecked_subscriptions"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Backend {{ $labels.backend }} cannot check its Pub/Sub subscriptions, so a deleted one would go unnoticed.

      - alert: QferryNotificationsDropped
        expr: |
          sum by (job, account, region, topic) (
            increase(qferry_notifications_total{event="dropped"}[15m]) > 0
              or (qferry_notifications_total{event="dropped"} > 0 unless qferry_notifications_total offset 15m))
        labels: {severity: critical}
        annotations:
          summary: Topic {{ $labels.topic }} gave up on a subscriber that has no dead-letter queue.

      - alert: QferryTriggerFailing
        expr: max by (job, account, region, queue, function) (qferry_trigger_failing) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The trigger of {{ $labels.function }} on {{ $labels.queue }} keeps failing.

      - alert: QferryCallsRefused
        expr: sum by (job, profile, reason) (increase(qferry_refusals_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clients keep asking {{ $labels.profile }} for what it does not offer ({{ $labels.reason }}).

      - alert: QferryPassive
        expr: max by (job) (qferry_passive) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: This gateway moves and delivers nothing outside until `qferry activate`.

      - alert: QferryLogLinesDropped
        expr: sum by (job, instance) (increase(qferry_log_lines_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Nothing reads the log of {{ $labels.instance }} fast enough.

      - alert: QferryAuditLinesDropped
        expr: sum by (job, instance) (increase(qferry_audit_lines_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The audit log of {{ $labels.instance }} is losing records.

      - alert: QferryReloadFailing
        expr: max by (job, instance) (qferry_reload_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration of {{ $labels.instance }} has errors, and is not in effect.

      - alert: QferryDeclarationsWaiting
        expr: max by (job) (qferry_declarations_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some declared queues or topics are not as the configuration says.
