# Alert rules for Prometheus. They expect tierq's scrape job to be named "tierq",
# and to use a key with the scope server-metrics. See docs/production/monitoring.md.
#
# Every node of a cluster reports the same tenants and queues, so their rules drop the label instance.
groups:
  - name: tierq-server
    rules:
      - alert: TierqDown
        expr: up{job="tierq"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape {{ $labels.instance }}.
          description: Check that the server runs and that the scrape's token is valid.
      # These two cover every problem that /v1/health lists. All nodes find those of the scope "server".
      - alert: TierqCriticalProblem
        expr: |
          tierq_health_problem{severity="critical", scope="node"} == 1
            or max without (instance) (tierq_health_problem{severity="critical", scope="server"}) == 1
        for: 1m
        annotations:
          summary: '{{ or $labels.instance "tierq" }} has the problem {{ $labels.code }}.'
          description: The console and "tierq stats" give its cause and what to do. See docs/production/health.md.
      - alert: TierqProblem
        expr: |
          tierq_health_problem{severity="warning", scope="node"} == 1
            or max without (instance) (tierq_health_problem{severity="warning", scope="server"}) == 1
        for: 10m
        annotations:
          summary: '{{ or $labels.instance "tierq" }} has the problem {{ $labels.code }}.'
          description: The console and "tierq stats" give its cause and what to do. See docs/production/health.md.
      - alert: TierqRequestsFailing
        expr: |
          sum without (api, operation, code) (rate(tierq_requests_total{code=~"5.."}[5m]))
            / sum without (api, operation, code) (rate(tierq_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests to {{ $labels.instance }} fail.
          description: A 503 is overload, a full disk, Redis, or a shard that no node serves. A 500 has its cause in the log.
      - alert: TierqSlowCommits
        expr: histogram_quantile(0.99, rate(tierq_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred on {{ $labels.instance }} takes over 250 ms.
          description: Every send, receive and ack waits for one. Look at the disk under Redis.

  - name: tierq-storage
    rules:
      - alert: TierqDiskFilling
        expr: min without (tier) (predict_linear(tierq_disk_free_bytes[1h], 4 * 3600) < tierq_disk_reserve_bytes)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A disk of {{ $labels.instance }} will reach its reserve within four hours.
          description: Sort the queues by bytes to find the cause.
      - alert: TierqBackupOverdue
        expr: time() - tierq_last_backup_timestamp_seconds > 36 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no backup from the last 36 hours."
          description: Run tierq backup.

  - name: tierq-queues
    rules:
      - alert: TierqQueueStalled
        expr: |
          max without (instance) (
            tierq_queue_oldest_ready_seconds > 900
              and rate(tierq_queue_acknowledged_total[15m]) == 0
              unless tierq_queue_paused + tierq_queue_is_dead_letter > 0
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing in {{ $labels.tenant }}/{{ $labels.queue }} is being acknowledged.
          description: Messages have waited for over 15 minutes. Check the consumers.
      - alert: TierqQueueBehind
        expr: |
          max without (instance) (
            tierq_queue_oldest_ready_seconds > 3600
              and rate(tierq_queue_acknowledged_total[15m]) > 0
              unless tierq_queue_paused + tierq_queue_is_dead_letter > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The consumers of {{ $labels.tenant }}/{{ $labels.queue }} are over an hour behind.
          description: Add consumers, or look for a message that holds up its group.
      - alert: TierqDeadLetters
        expr: max without (instance) (increase(tierq_tenant_dead_lettered_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages of tenant {{ $labels.tenant }} have been dead-lettered.
          description: The console shows their last errors. Redrive them once the cause is mended.
      - alert: TierqMessagesExpiring
        expr: max without (instance) (increase(tierq_tenant_expired_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages of tenant {{ $labels.tenant }} have expired unacknowledged.
          description: They reached their TTL or their queue's retention.

  # Not every topic and subscription has series. If none of a tenant's explains its total, the alert names only the tenant.
  - name: tierq-topics
    rules:
      - alert: TierqTopicDropping
        expr: |
          max without (instance) (increase(tierq_topic_dropped_total[15m])) > 0
            or ignoring (topic) max without (instance) (increase(tierq_tenant_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: No subscription takes some messages of {{ $labels.tenant }}/{{ or $labels.topic "a topic" }}, so they are dropped.
          description: Add a subscription, widen a filter, or give the topic a history.
      - alert: TierqSubscriptionForgotten
        expr: max without (instance) (tierq_subscription_held_bytes and tierq_subscription_forgotten == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The subscription {{ $labels.subscription }} holds about {{ $value | humanize1024 }}B
            of {{ $labels.tenant }}/{{ $labels.topic }}, and nobody consumes it.
          description: Consume, purge or delete it, or give it a retention.
      - alert: TierqSNSDeliveriesFailing
        expr: |
          max without (instance) (increase(tierq_subscription_undelivered_total[15m])) > 0
            or ignoring (topic, subscription, forwards_to) max without (instance) (increase(tierq_tenant_undelivered_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: SNS messages for {{ $labels.tenant }}/{{ or $labels.forwards_to "a queue" }} could not be delivered, and are lost.
          description: The queue is missing or cannot take them. Mend it, or give the subscription a redrive policy.
      - alert: TierqSNSDeliveriesWaiting
        expr: max without (instance) (tierq_subscription_lag_seconds{forwards_to!=""}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.tenant }}/{{ $labels.topic }} are waiting to reach the queue {{ $labels.forwards_to }}.
          description: Nothing is lost. The queue may be over its quota, or in a shard that no node serves.
