telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 4
    tag_concurrency_limits:
      # One run at a time for each dataset.
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1

run_monitoring:
  enabled: true

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
