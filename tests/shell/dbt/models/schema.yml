version: 2
models:
  - name: errors
    columns:
      - name: price
        data_tests: [unique, not_null]
