# Run by "promtool test rules". Each check lists every alert that fires at that time.
rule_files: [../../configs/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a server that stays away, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="tierq", instance="gone"}', values: 1 0+0x9}
      - {series: 'up{job="tierq", instance="restarted"}', values: 1 0 1+0x8}
    promql_expr_test:
      - eval_time: 1m
        expr: &firing count by (alertname, instance, code, tenant, queue, topic, subscription) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqDown", instance="gone"}', value: 1}

  - name: the server's failures, but not the clients'
    interval: 1m
    input_series:
      - {series: 'tierq_requests_total{instance="a", code="200"}', values: 0+90x20}
      - {series: 'tierq_requests_total{instance="a", code="503"}', values: 0+10x20}
      - {series: 'tierq_requests_total{instance="b", code="200"}', values: 0+90x20}
      - {series: 'tierq_requests_total{instance="b", code="499"}', values: 0+90x20}
      - {series: 'tierq_requests_total{instance="b", code="500"}', values: 0+1x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqRequestsFailing", instance="a"}', value: 1}

  - name: slow commits
    interval: 1m
    input_series:
      - {series: 'tierq_commit_duration_seconds_bucket{instance="slow", le="0.25"}', values: 0+90x20}
      - {series: 'tierq_commit_duration_seconds_bucket{instance="slow", le="1"}', values: 0+100x20}
      - {series: 'tierq_commit_duration_seconds_bucket{instance="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'tierq_commit_duration_seconds_bucket{instance="quick", le="0.25"}', values: 0+100x20}
      - {series: 'tierq_commit_duration_seconds_bucket{instance="quick", le="1"}', values: 0+100x20}
      - {series: 'tierq_commit_duration_seconds_bucket{instance="quick", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqSlowCommits", instance="slow"}', value: 1}

  - name: a disk that is filling, but not a roomy one
    interval: 1m
    input_series:
      - {series: 'tierq_disk_free_bytes{instance="falling", tier="warm"}', values: 9000-60x30}
      - {series: 'tierq_disk_reserve_bytes{instance="falling", tier="warm"}', values: 100+0x30}
      - {series: 'tierq_disk_free_bytes{instance="roomy", tier="warm"}', values: 9000-1x30}
      - {series: 'tierq_disk_reserve_bytes{instance="roomy", tier="warm"}', values: 100+0x30}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqDiskFilling", instance="falling"}', value: 1}

  - name: problems that last, and those of a whole cluster once
    interval: 1m
    input_series:
      - {series: 'tierq_health_problem{instance="a", code="redis_down", severity="critical", scope="node"}', values: 0 1 0+0x20}
      - {series: 'tierq_health_problem{instance="b", code="disk_full", severity="critical", scope="node"}', values: 0 1+0x20}
      - {series: 'tierq_health_problem{instance="a", code="shard_unserved", severity="critical", scope="server"}', values: 0 1+0x20}
      - {series: 'tierq_health_problem{instance="b", code="shard_unserved", severity="critical", scope="server"}', values: 0 1+0x20}
      - {series: 'tierq_health_problem{instance="a", code="archive_failing", severity="warning", scope="node"}', values: 0 1+0x20}
      - {series: 'tierq_health_problem{instance="b", code="archive_failing", severity="warning", scope="node"}', values: 0 1+0x5 0+0x15}
      - {series: 'tierq_health_problem{instance="a", code="node_down", severity="warning", scope="server"}', values: 0 1+0x20}
      - {series: 'tierq_health_problem{instance="b", code="node_down", severity="warning", scope="server"}', values: 0 1+0x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: count by (alertname, instance, code, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="TierqCriticalProblem", instance="b", code="disk_full", severity="critical"}', value: 1}
          - {labels: '{alertname="TierqCriticalProblem", code="shard_unserved", severity="critical"}', value: 1}
      - eval_time: 15m
        expr: count by (alertname, instance, code) (ALERTS{alertstate="firing", severity="warning"})
        exp_samples:
          - {labels: '{alertname="TierqProblem", instance="a", code="archive_failing"}', value: 1}
          - {labels: '{alertname="TierqProblem", code="node_down"}', value: 1}

  - name: an old backup
    interval: 1m
    input_series:
      - {series: 'tierq_last_backup_timestamp_seconds{instance="old"}', values: 0+0x2300}
      - {series: 'tierq_last_backup_timestamp_seconds{instance="daily"}', values: 0+0x1439 86400+0x860}
    promql_expr_test:
      - eval_time: 36h
        expr: *firing
        exp_samples: []
      - eval_time: 38h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqBackupOverdue", instance="old"}', value: 1}

  - name: old messages, unless they are meant to wait
    interval: 1m
    input_series:
      - {series: 'tierq_queue_oldest_ready_seconds{queue="stalled"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{queue="stalled"}', values: 0+0x30}
      - {series: 'tierq_queue_paused{queue="stalled"}', values: 0+0x30}
      - {series: 'tierq_queue_is_dead_letter{queue="stalled"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{queue="behind"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{queue="behind"}', values: 0+5x30}
      - {series: 'tierq_queue_paused{queue="behind"}', values: 0+0x30}
      - {series: 'tierq_queue_is_dead_letter{queue="behind"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{queue="draining"}', values: 0+60x30}
      - {series: 'tierq_queue_acknowledged_total{queue="draining"}', values: 0+5x30}
      - {series: 'tierq_queue_paused{queue="draining"}', values: 0+0x30}
      - {series: 'tierq_queue_is_dead_letter{queue="draining"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{queue="paused"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{queue="paused"}', values: 0+0x30}
      - {series: 'tierq_queue_paused{queue="paused"}', values: 1+0x30}
      - {series: 'tierq_queue_is_dead_letter{queue="paused"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{queue="dead"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{queue="dead"}', values: 0+0x30}
      - {series: 'tierq_queue_paused{queue="dead"}', values: 0+0x30}
      - {series: 'tierq_queue_is_dead_letter{queue="dead"}', values: 1+0x30}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqQueueStalled", queue="stalled"}', value: 1}
          - {labels: '{alertname="TierqQueueBehind", queue="behind"}', value: 1}

  - name: new dead letters and expiries, but not a restart
    interval: 1m
    input_series:
      - {series: 'tierq_tenant_dead_lettered_total{tenant="acme"}', values: 0 0 1+0x30}
      - {series: 'tierq_tenant_expired_total{tenant="acme"}', values: 0 0 1+0x30}
      - {series: 'tierq_tenant_expired_total{tenant="restarted"}', values: 7 7 0+0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqDeadLetters", tenant="acme"}', value: 1}
          - {labels: '{alertname="TierqMessagesExpiring", tenant="acme"}', value: 1}
      - eval_time: 25m
        expr: *firing
        exp_samples: []

  - name: one alert for a queue, however many nodes report it
    interval: 1m
    input_series:
      - {series: 'tierq_tenant_dead_lettered_total{instance="a", tenant="acme"}', values: 0+1x30}
      - {series: 'tierq_tenant_expired_total{instance="a", tenant="acme"}', values: 0+1x30}
      - {series: 'tierq_queue_oldest_ready_seconds{instance="a", queue="stalled"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{instance="a", queue="stalled"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{instance="a", queue="behind"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{instance="a", queue="behind"}', values: 0+5x30}
      - {series: 'tierq_tenant_dead_lettered_total{instance="b", tenant="acme"}', values: 0+1x30}
      - {series: 'tierq_tenant_expired_total{instance="b", tenant="acme"}', values: 0+1x30}
      - {series: 'tierq_queue_oldest_ready_seconds{instance="b", queue="stalled"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{instance="b", queue="stalled"}', values: 0+0x30}
      - {series: 'tierq_queue_oldest_ready_seconds{instance="b", queue="behind"}', values: 4000+60x30}
      - {series: 'tierq_queue_acknowledged_total{instance="b", queue="behind"}', values: 0+5x30}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqDeadLetters", tenant="acme"}', value: 1}
          - {labels: '{alertname="TierqMessagesExpiring", tenant="acme"}', value: 1}
          - {labels: '{alertname="TierqQueueStalled", queue="stalled"}', value: 1}
          - {labels: '{alertname="TierqQueueBehind", queue="behind"}', value: 1}

  - name: a topic that drops messages, or its tenant if the topic has no series
    interval: 1m
    input_series:
      - {series: 'tierq_topic_dropped_total{instance="a", tenant="acme", topic="unheard"}', values: 0 0 1+0x30}
      - {series: 'tierq_topic_dropped_total{instance="b", tenant="acme", topic="unheard"}', values: 0 0 1+0x30}
      - {series: 'tierq_topic_dropped_total{instance="a", tenant="acme", topic="mended"}', values: 7+0x30}
      - {series: 'tierq_tenant_dropped_total{instance="a", tenant="acme"}', values: 7 7 8+0x30}
      - {series: 'tierq_tenant_dropped_total{instance="a", tenant="large"}', values: 0 0 1+0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqTopicDropping", tenant="acme", topic="unheard"}', value: 1}
          - {labels: '{alertname="TierqTopicDropping", tenant="large"}', value: 1}
      - eval_time: 25m
        expr: *firing
        exp_samples: []

  - name: a forgotten subscription by name, but not one that is only behind
    interval: 1m
    input_series:
      - {series: 'tierq_subscription_held_bytes{instance="a", tenant="acme", topic="orders", subscription="old"}', values: 3221225472+0x30}
      - {series: 'tierq_subscription_forgotten{instance="a", tenant="acme", topic="orders", subscription="old"}', values: 1+0x30}
      - {series: 'tierq_subscription_held_bytes{instance="b", tenant="acme", topic="orders", subscription="old"}', values: 3221225472+0x30}
      - {series: 'tierq_subscription_forgotten{instance="b", tenant="acme", topic="orders", subscription="old"}', values: 1+0x30}
      - {series: 'tierq_subscription_held_bytes{instance="a", tenant="acme", topic="orders", subscription="slow"}', values: 3221225472+0x30}
      - {series: 'tierq_subscription_forgotten{instance="a", tenant="acme", topic="orders", subscription="slow"}', values: 1 0+0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: TierqSubscriptionForgotten
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, topic: orders, subscription: old}
            exp_annotations:
              summary: The subscription old holds about 3GiB of acme/orders, and nobody consumes it.
              description: Consume, purge or delete it, or give it a retention.
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqSubscriptionForgotten", tenant="acme", topic="orders", subscription="old"}', value: 1}

  - name: SNS deliveries that are lost or wait, but not a native subscription's backlog
    interval: 1m
    input_series:
      - {series: 'tierq_subscription_undelivered_total{tenant="acme", subscription="lost", forwards_to="gone"}', values: 0+1x30}
      - {series: 'tierq_tenant_undelivered_total{tenant="acme"}', values: 0+1x30}
      - {series: 'tierq_tenant_undelivered_total{tenant="large"}', values: 0+1x30}
      - {series: 'tierq_subscription_lag_seconds{subscription="blocked", forwards_to="full"}', values: 0+60x30}
      - {series: 'tierq_subscription_lag_seconds{subscription="prompt", forwards_to="fine"}', values: 1+0x30}
      - {series: 'tierq_subscription_lag_seconds{subscription="native"}', values: 0+60x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="TierqSNSDeliveriesFailing", tenant="acme", subscription="lost"}', value: 1}
          - {labels: '{alertname="TierqSNSDeliveriesFailing", tenant="large"}', value: 1}
          - {labels: '{alertname="TierqSNSDeliveriesWaiting", subscription="blocked"}', value: 1}
