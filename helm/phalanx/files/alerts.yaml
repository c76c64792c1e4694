groups:
  - name: phalanx
    rules:
      - alert: PhalanxHasNoLeader
        expr: absent(phalanx_leader{job="phalanx"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Phalanx replica is scheduling, so its pods stay pending.
      - alert: PhalanxGangIncomplete
        expr: max(phalanx_gangs{job="phalanx",state="incomplete"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A gang holds room without its quorum. The PodGroup's Events say why.
      - alert: PhalanxSchedulingErrors
        expr: sum(rate(scheduler_schedule_attempts_total{job="phalanx",result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Binds, plugins or extenders keep failing. Look for pods with the reason SchedulerError.
      - alert: PhalanxWritesDropped
        expr: sum by (lane) (increase(phalanx_writes_dropped_total{job="phalanx"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Status or Event writes are being given up. The log gives the API server's answer.
      - alert: PhalanxWatchUnstable
        expr: max by (resource) (increase(phalanx_watch_restarts_total{job="phalanx"}[10m])) > 15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A watch keeps breaking, so the scheduler may be acting on old facts.
