require-runs-its-target-first:
  sls: |
    first:
      test.succeed_without_changes:
        - require:
          - test: second
    second:
      test.succeed_with_changes: []
